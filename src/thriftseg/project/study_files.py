"""The files that `init` writes and `upgrade` renews."""

from io import StringIO
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq

from thriftseg.studies.template import template_root

SCRIPTS = "stages"


def scripts() -> dict[str, str]:
    files = sorted((template_root() / SCRIPTS).glob("*.py"))
    return {f"{SCRIPTS}/{file.name}": file.read_text(encoding="utf-8") for file in files}


def with_values(text: str, values: dict[str, Any]) -> str:
    """Keeps the file's comments."""

    def assign(section: Any, changes: dict[str, Any]) -> None:
        for key, value in changes.items():
            if isinstance(value, dict) and section.get(key) and isinstance(section[key], dict):
                assign(section[key], value)
            elif key not in section or section[key] != value:
                section[key] = value = CommentedSeq(value) if isinstance(value, list) else value
                if isinstance(value, CommentedSeq):
                    value.fa.set_flow_style()

    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 200
    yaml.indent(sequence=4, offset=2)
    yaml.representer.add_representer(type(None), lambda out, _: out.represent_scalar("tag:yaml.org,2002:null", "null"))
    document = yaml.load(text)
    assign(document, values)
    edited = StringIO()
    yaml.dump(document, edited)
    return edited.getvalue()
