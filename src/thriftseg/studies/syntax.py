"""A form of Python code that leaves out what can't change a result, and is the same under every version of Python."""

import ast
from collections.abc import Callable

Rename = Callable[[ast.AST], object]
"""What stands for a node that names a definition; None for any other."""


def outline(node: object, rename: Rename = lambda node: None, annotation: bool = False) -> object:
    """Nested tuples. Empty fields are left out, since each version adds some."""
    if isinstance(node, list):
        return tuple(form for item in node if (form := outline(item, rename, annotation)) is not None)
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.Constant):  # an annotation's are the values that are allowed, or a class's name
        return None if annotation else ascii(node.value)  # what `repr` escapes depends on the version of Unicode
    if isinstance(node, ast.Import | ast.ImportFrom) or is_docstring(node):
        return None
    if isinstance(node, ast.Raise):
        return "raise"
    if isinstance(node, ast.JoinedStr):  # 3.12 pads a format with empty strings
        return "f", outline([part for part in node.values if getattr(part, "value", None) != ""], rename)
    if (renamed := rename(node)) is not None:
        return renamed
    fields = sorted((name, value) for name, value in ast.iter_fields(node) if value not in (None, []))
    parts = ((name, outline(value, rename, annotation or name in ("annotation", "returns"))) for name, value in fields)
    return type(node).__name__, *parts


def is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
