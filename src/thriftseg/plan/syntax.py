"""A form of Python code that is the same under every version of Python, which `ast.dump` is not."""

import ast


def outline(node: object) -> object:
    """Nested tuples. Empty fields are left out, since each version adds some."""
    if isinstance(node, list):
        return tuple(map(outline, node))
    if isinstance(node, ast.Constant):
        return ascii(node.value)  # what `repr` escapes depends on the version of Unicode
    if isinstance(node, ast.JoinedStr):  # 3.12 pads a format with empty strings
        return "f", *(outline(part) for part in node.values if getattr(part, "value", None) != "")
    if isinstance(node, ast.AST):
        fields = sorted((name, value) for name, value in ast.iter_fields(node) if value not in (None, []))
        return type(node).__name__, *((name, outline(value)) for name, value in fields)
    return node
