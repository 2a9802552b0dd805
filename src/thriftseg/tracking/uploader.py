"""The process that follows a stage's log and delivers it, along with any that earlier stages left."""

import logging
import os
import shutil
import sys
import threading
import time
import warnings
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from thriftseg.runtime.console import say
from thriftseg.tracking.contact import public_cause, why_unreachable
from thriftseg.tracking.event_log import EVENTS_FILE, FILES_FOLDER, logs_folder, writer_lock
from thriftseg.tracking.store import public_uri

SECONDS_BETWEEN_UPLOADS = 3
ABANDONED_AFTER_SECONDS = 30 * 24 * 3600


def upload_log(folder: Path, *, own: bool) -> None:
    """Ends the run if its stage is gone.

    A finished log is deleted by the next stage's uploader, not its own: DVC may yet be killed before it has recorded
    the stage, whose rerun should then land in the same run.
    """
    from thriftseg.tracking.mlflow_writer import MlflowWriter  # imports MLflow, which must be configured first

    with suppress(Timeout), FileLock(folder.with_suffix(".uploader"), blocking=own):
        if not (folder / EVENTS_FILE).exists():
            return
        writer = MlflowWriter(folder)
        writer.send_new_events()
        with writer_lock(folder).acquire(blocking=False):
            writer.send_new_events()
            if writer.status == "RUNNING":
                writer.end("KILLED")
            idle = time.time() - (folder / EVENTS_FILE).stat().st_mtime
            if writer.status == "FINISHED" and own:
                shutil.rmtree(folder / FILES_FOLDER, ignore_errors=True)
            elif writer.status == "FINISHED" or idle > ABANDONED_AFTER_SECONDS:
                (folder / EVENTS_FILE).unlink()
                shutil.rmtree(folder)


def upload_all(own: Path | None = None) -> bool:
    """Whether everything got through. The oldest go first, so that a fine-tuning finds its pre-training."""
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "15")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    # MLflow's messages and exceptions may quote the URI with its password.
    logging.disable()
    warnings.simplefilter("ignore")
    delivered, failure = True, why_unreachable()
    for folder in sorted(filter(Path.is_dir, logs_folder().iterdir()), key=_age):
        if failure:
            break
        try:
            upload_log(folder, own=folder == own)
        except Exception as error:  # every store and transport has its own exceptions
            _warn_once(public_cause(error))
            delivered, failure = False, why_unreachable()
    if failure:
        _warn_once(failure)
    return delivered and not failure


_warned = threading.Event()


def _warn_once(cause: str) -> None:
    if not _warned.is_set():
        _warned.set()
        say(
            f"MLflow at {public_uri()} can't be written to ({cause}). The work goes on and its metrics are kept: "
            "they are sent once it answers, by any later stage, or by `thriftseg sync`."
        )


def _age(folder: Path) -> float:
    with suppress(FileNotFoundError):
        return (folder / EVENTS_FILE).stat().st_mtime
    return 0


def follow(folder: Path) -> None:
    stage = threading.Thread(target=sys.stdin.read, daemon=True)
    stage.start()
    while stage.is_alive():
        upload_all(folder)
        stage.join(SECONDS_BETWEEN_UPLOADS)
    upload_all(folder)


if __name__ == "__main__":
    follow(Path(sys.argv[1]))
    os._exit(0)  # the stage is waiting, and MLflow's modules take long to unload
