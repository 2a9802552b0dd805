"""A hash of the classes, functions and constants that a stage uses, found by following their names.

Each is known by the order in which it is met, so renaming or moving one changes nothing; nor does adding one.
"""

import ast
from collections import defaultdict
from functools import cache
from pathlib import Path

from thriftseg.runtime.files import text_hash
from thriftseg.studies.syntax import is_docstring, outline
from thriftseg.studies.template import PACKAGE

# These change what is shown and recorded on the way, never what a stage writes.
NO_EFFECT_ON_OUTPUTS = ("thriftseg.tracking.", "thriftseg.runtime.console.")


class _Module:
    def __init__(self, file: Path) -> None:
        tree = ast.parse(file.read_bytes())
        self.templates = [template.read_bytes() for template in sorted(file.parent.glob("templates/*"))]
        self.imports: dict[str, str] = {}
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                origin = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                self.imports |= {alias.asname or alias.name: origin + alias.name for alias in node.names}
        self.definitions: dict[str, list[ast.stmt]] = defaultdict(list)
        self.effects: list[ast.stmt] = []
        """Statements that define nothing, and so may bear on everything."""
        for statement in tree.body:
            if isinstance(statement, ast.ClassDef | ast.FunctionDef):
                self.definitions[statement.name].append(statement)
                statement.name = ""
            elif isinstance(statement, ast.Assign | ast.AnnAssign):
                targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
                for name in (node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)):
                    self.definitions[name].append(statement)
            elif not is_docstring(statement):
                self.effects.append(statement)


@cache
def code_hash(*roots: str, leave_out: tuple[str, ...] = ()) -> str:
    """`roots` are dotted names of definitions, and `leave_out` the starts of names that don't count."""
    met, forms = {root: place for place, root in enumerate(roots)}, []
    waiting = list(roots)
    for name in waiting:  # it grows on the way
        form, uses = _outlined(name)
        places = []
        for used in uses:
            counts = not f"{used}.".startswith(NO_EFFECT_ON_OUTPUTS + leave_out)
            named = ([f"{used}.{each}" for each in whole.definitions] if (whole := _module(used)) else [used]) * counts
            waiting += [new for new in named if new not in met]
            places.append([met.setdefault(each, len(met)) for each in named])
        forms.append((form, places))
    return text_hash(forms)


@cache
def _outlined(name: str) -> tuple[str, list[str]]:
    """A definition's hash, and the definitions and modules that it uses, which stand in that as numbers."""
    module, _, definition = name.rpartition(".")
    source, uses = _module(module), dict[str, int]()
    assert source and definition in source.definitions, name

    def rename(node: ast.AST) -> object:
        used = _dotted(module, node)
        return uses.setdefault(used, len(uses)) if used and used.startswith("thriftseg.") else used

    return text_hash(outline(source.definitions[definition] + source.effects, rename), source.templates), list(uses)


def package_hash() -> str:
    return text_hash([file.read_bytes() for file in sorted(PACKAGE.rglob("*.py"))])


def _dotted(module: str, node: ast.AST) -> str | None:
    """Where what a name stands for is defined. None for a local name."""
    if isinstance(node, ast.Name):
        return _origin(module, node.id)
    if isinstance(node, ast.Attribute) and (owner := _dotted(module, node.value)) and _module(owner):
        return _origin(owner, node.attr)
    return None


def _origin(module: str, name: str) -> str | None:
    source = _module(module)
    assert source
    if name in source.definitions:
        return f"{module}.{name}"
    home, _, own_name = (imported := source.imports.get(name, "")).rpartition(".")
    return _origin(home, own_name) if _module(home) and not _module(imported) else imported or None


@cache
def _module(name: str) -> _Module | None:
    package, *path = name.split(".")
    if package != "thriftseg" or not path or name != name.lower():  # a file system may not tell `Study` from `study`
        return None
    stem = PACKAGE.joinpath(*path)
    return next((_Module(file) for file in (stem.with_suffix(".py"), stem / "__init__.py") if file.is_file()), None)
