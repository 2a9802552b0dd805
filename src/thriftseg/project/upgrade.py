"""`thriftseg upgrade`: brings a study's dvc.yaml and stage scripts up to this version."""

from pathlib import Path
from typing import Any

from thriftseg.project.study_files import SCRIPTS, scripts, with_values
from thriftseg.runtime.console import say
from thriftseg.runtime.files import replacing, text_hash
from thriftseg.runtime.workspace import state_folder
from thriftseg.studies.dvc_file import DVC_FILE, dvc_text, read_dvc_file
from thriftseg.studies.params import PARAMS_FILE, read_typed, settings_from
from thriftseg.studies.template import study_folder


def upgrade_study() -> None:
    earlier, typed = read_dvc_file(), read_typed(PARAMS_FILE)
    study = settings_from(typed)
    listed = all(isinstance(typed.get(key), list) for key in ("encoders", "supervision"))
    files = {str(DVC_FILE): dvc_text(study, SCRIPTS, listed, earlier)}
    if {"scripts": SCRIPTS} in earlier.get("vars", [{"scripts": SCRIPTS}]):  # and not another study's
        files |= scripts()
    # DVC reads some of the new keys, and its -S sets only those that are there.
    if missing := _missing(read_typed(study_folder(study.study) / PARAMS_FILE), typed):
        files[str(PARAMS_FILE)] = with_values(PARAMS_FILE.read_text(encoding="utf-8-sig"), missing)
    before = {name: Path(name).read_bytes() for name in files if Path(name).exists()}
    changed = [name for name, text in files.items() if before.get(name) != text.encode()]
    copies = state_folder("upgrade") / text_hash(before)[:8]
    writes = [(copies / name, before[name]) for name in changed if name in before]
    for path, content in writes + [(Path(name), files[name].encode()) for name in changed]:
        with replacing(path) as file:
            file.write(content)
    say(f"Wrote {', '.join(changed)}. The earlier files are in {copies}." if changed else "The study is up to date.")


def _missing(template: dict[str, Any], typed: dict[str, Any]) -> dict[str, Any]:
    missing: dict[str, Any] = {}
    for key, value in template.items():
        if isinstance(value, dict) and isinstance(typed.get(key), dict):
            missing |= {key: inner} if (inner := _missing(value, typed[key])) else {}
        elif key not in typed:
            missing[key] = value
    return missing
