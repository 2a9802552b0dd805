"""The studies' own files: params.yaml, the profiles and the stage scripts. The wheel carries the repository's."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def is_checkout(folder: Path) -> bool:
    return (folder / "src" / "thriftseg").is_dir()


def template_root() -> Path:
    """An editable install has no copy of the files, and uses its checkout's."""
    packaged = PACKAGE / "_template"
    return packaged if packaged.is_dir() else PACKAGE.parents[1]


def study_folder(study: str) -> Path:
    return template_root() if study == "pretraining" else template_root() / "studies" / study
