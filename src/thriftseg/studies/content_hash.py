"""Hashes of the user's files, so that a corrected file reruns what it must."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from thriftseg.data.images import list_files
from thriftseg.errors import ThriftsegError
from thriftseg.runtime import workspace
from thriftseg.runtime.files import file_hash, replacing, text_hash


def content_hash(setting: str, typed_path: str | Path) -> str:
    """Of a file, or of the names and contents of a folder's files. Only files that changed are read again."""
    root = workspace.resolve(typed_path)
    _check_location(setting, root)
    # `split` reports a file that can't be read, unless the settings leave it out.
    files = list(filter(_is_readable, list_files(root))) if root.is_dir() else [root]
    cache = workspace.state_folder("hashes") / f"{text_hash(root)}.json"
    with FileLock(f"{cache}.lock"):
        known = json.loads(cache.read_bytes()) if cache.exists() else {}
        stamps = {str(file): _stamp(file) for file in files}
        stale = [file for file in files if known.get(str(file), [None])[0] != stamps[str(file)]]
        with ThreadPoolExecutor() as threads:
            for file, digest in zip(stale, threads.map(file_hash, stale), strict=True):
                known[str(file)] = [stamps[str(file)], digest]
        if stale:
            with replacing(cache) as stream:
                stream.write(json.dumps({name: known[name] for name in stamps}).encode())
    return text_hash([(name.removeprefix(str(root)), known[name][1]) for name in stamps])


def _is_readable(file: Path) -> bool:
    return os.access(file, os.R_OK) and file.is_file()


def _stamp(file: Path) -> list[int]:
    status = file.stat()
    # The change time catches a copy that kept the size and restored the modification time.
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _check_location(setting: str, root: Path) -> None:
    if not root.exists():
        raise ThriftsegError(f"params.yaml: {setting}: {root} does not exist")
    if not os.access(root, os.R_OK):
        raise ThriftsegError(f"params.yaml: {setting}: {root} can't be read")
    for output in map(workspace.resolve, (workspace.GENERATED, workspace.RESULTS)):
        if root.is_relative_to(output):
            raise ThriftsegError(f"params.yaml: {setting}: {root} lies in {output}, which DVC wipes. Move it out.")
        if output.is_relative_to(root):
            raise ThriftsegError(
                f"params.yaml: {setting}: {root} holds the study's own outputs. Give the data a folder of its own."
            )
