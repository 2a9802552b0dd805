"""`thriftseg run`. DVC rewrites two files in place, and refuses to start once a kill has cut either short."""

import json
import os
import re
import sys
from pathlib import Path

import yaml
from dvc.schema import COMPILED_LOCKFILE_SCHEMA
from voluptuous import Invalid

from thriftseg.errors import ThriftsegError
from thriftseg.runtime import workspace
from thriftseg.runtime.console import say


def mend_and_run(arguments: list[str]) -> None:
    if not Path("dvc.yaml").exists():
        raise ThriftsegError(f"{Path.cwd()}: has no dvc.yaml; run this in a study's folder, which `init` makes")
    _mend_process_lock(workspace.project_root() / ".dvc/tmp/rwlock")
    _mend_stage_lock(Path("dvc.lock"))
    become_dvc("repro", *arguments)


def become_dvc(*arguments: str) -> None:
    # The stages call `python`, which must be this one.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    os.execve(sys.executable, [sys.executable, "-m", "dvc", *arguments], os.environ | {"PATH": path})


def _mend_process_lock(file: Path) -> None:
    try:
        json.loads(file.read_bytes())
    except FileNotFoundError:
        pass
    except ValueError:
        file.unlink()


def _mend_stage_lock(file: Path) -> None:
    """Keeps the stages before the cut. DVC's run cache brings back the others."""
    if not file.exists() or _is_whole(content := file.read_bytes()):
        return
    kept = workspace.state_folder("recovery") / file.name
    file.replace(kept)
    starts = [match.start() for match in re.finditer(rb"^  \S", content, re.MULTILINE)]
    if starts and _is_whole(whole := content[: starts[-1]]):
        file.write_bytes(whole)
    say(f"{file} was damaged, and is mended; its copy is {kept}. Finished stages come back from DVC's cache.")


def _is_whole(content: bytes) -> bool:
    try:
        COMPILED_LOCKFILE_SCHEMA(yaml.safe_load(content))
    except (yaml.YAMLError, Invalid):
        return False
    return content.endswith(b"\n")  # a cut inside a value can leave valid YAML
