"""Whether the store answers. One small question settles that, so a silent server costs one short wait in all."""

import threading
import time

from thriftseg.tracking.store import database_file

PATIENCE_SECONDS = 5


class _Question(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.asked_at = time.monotonic()
        self.failure: str | None = f"no answer in {PATIENCE_SECONDS} s"

    def run(self) -> None:
        from thriftseg.tracking.mlflow_writer import connect

        try:
            connect().search_experiments(max_results=1)
            self.failure = None
        except Exception as error:  # every store and transport has its own exceptions
            self.failure = public_cause(error)


_latest: list[_Question] = []


def why_unreachable() -> str | None:
    """None if it answers. A question that still hangs is not asked again."""
    import thriftseg.tracking.mlflow_writer  # noqa: F401  so that importing MLflow isn't counted as waiting

    if not _latest or not _latest[0].is_alive():
        _latest[:] = [_Question()]
        _latest[0].start()
    (question,) = _latest
    # A local database can't fall silent, and takes a while to create.
    question.join(None if database_file() else max(question.asked_at + PATIENCE_SECONDS - time.monotonic(), 0))
    return question.failure


def public_cause(error: Exception) -> str:
    """The error's message may quote the URI with its password."""
    return "no connection" if "Connection" in repr(error) else getattr(error, "error_code", type(error).__name__)
