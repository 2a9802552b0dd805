import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from thriftseg.studies.template import PACKAGE, template_root


def plain(name):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", name)[0]).lower()


def test_what_is_imported_is_declared():
    declared = tomllib.loads((template_root() / "pyproject.toml").read_text())["project"]["dependencies"]
    imported = set()
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                imported |= {name.partition(".")[0] for name in names}
    providers, known = packages_distributions(), set(map(plain, declared))
    others = imported - sys.stdlib_module_names - {"thriftseg"}
    assert [name for name in others if not known & set(map(plain, providers[name]))] == []
