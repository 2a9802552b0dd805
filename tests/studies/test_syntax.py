import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from thriftseg.runtime.files import text_hash
from thriftseg.studies import syntax

SAMPLE = """
class A:
    def f(self, x=None, *y):
        return f"{x:{y}} {x!r:>{y}}é", lambda: [], 0, False
"""
HASH_ALL = """
import ast, hashlib, pathlib, runpy, sys
outline = runpy.run_path(sys.argv[1])["outline"]
files = sorted(pathlib.Path(sys.argv[1]).parents[1].rglob("*.py"))
print(hashlib.sha256(repr([outline(ast.parse(file.read_bytes())) for file in files]).encode()).hexdigest())
"""


def test_the_outline_is_the_one_that_other_pythons_give():
    assert text_hash(syntax.outline(ast.parse(SAMPLE))) == "a63057d3747523771b4e"


@pytest.mark.parametrize("other", ["x = 1.0", "x = True", "x = '1'", "x = None", "y = 1", "x = -1", "x = [1]"])
def test_other_code_has_another_outline(other):
    assert syntax.outline(ast.parse(other)) != syntax.outline(ast.parse("x = 1"))


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14"])
def test_the_whole_package_has_one_hash_under_each_python(version):
    def hashed(python):
        return subprocess.run([python, "-I", "-c", HASH_ALL, syntax.__file__], capture_output=True).stdout

    pythons = [*Path.home().glob(f".pyenv/versions/{version}.*/bin/python"), shutil.which(f"python{version}")]
    if not (found := set(filter(None, map(hashed, filter(None, pythons))))):
        pytest.skip(f"Python {version} is not installed")
    assert found == {hashed(sys.executable)}
