"""A hash of the code that a stage uses, found by following imports. Comments and layout don't count."""

import ast
from functools import cache
from pathlib import Path

from thriftseg.files import text_hash
from thriftseg.plan.syntax import outline

PACKAGE = Path(__file__).parents[1]
# These change what is shown and recorded on the way, never what a stage writes.
NO_EFFECT_ON_OUTPUTS = ("thriftseg.tracking", "thriftseg.console")


@cache
def code_hash(module: str) -> str:
    seen: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in seen and not name.startswith(NO_EFFECT_ON_OUTPUTS):
            seen[name], imports = _read(name)
            waiting += imports
    return text_hash(sorted(seen.items()))


def package_hash() -> str:
    return text_hash([file.read_bytes() for file in sorted(PACKAGE.rglob("*.py"))])


def _file_of(module: str) -> Path | None:
    if not module.startswith("thriftseg."):
        return None
    stem = PACKAGE.joinpath(*module.split(".")[1:])
    return next((file for file in (stem.with_suffix(".py"), stem / "__init__.py") if file.is_file()), None)


@cache
def _read(module: str) -> tuple[str, list[str]]:
    file = _file_of(module)
    assert file, module
    tree = ast.parse(file.read_bytes())
    named: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            named += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            named += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""  # a docstring
    templates = [template.read_bytes() for template in sorted(file.parent.glob("**/*.html*"))]
    return text_hash(outline(tree), templates if file.parent != PACKAGE else []), [n for n in named if _file_of(n)]
