"""Which MLflow store is used. Reading this needs no MLflow."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock

from thriftseg.runtime import workspace

ARTIFACTS_FOLDER = "mlartifacts"
_SQLITE = "sqlite:///"


def tracking_uri() -> str:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db"
    if uri.startswith(_SQLITE):  # a relative file would vanish with a queued experiment's folder
        return f"{_SQLITE}{workspace.project_root() / uri.removeprefix(_SQLITE)}"
    return uri


def database_file() -> Path | None:
    """None if the store is a server."""
    return Path(uri.removeprefix(_SQLITE)) if (uri := tracking_uri()).startswith(_SQLITE) else None


def setup_lock() -> FileLock:
    """Two processes that create the database or an experiment at once would crash."""
    return FileLock(workspace.state_folder("locks") / "mlflow")


def artifact_root() -> str | None:
    """None lets a server choose. Otherwise MLflow would fix it from whichever folder first logged."""
    is_server = tracking_uri().startswith(("http", "databricks"))
    return None if is_server else str(workspace.project_root() / ARTIFACTS_FOLDER)


def public_uri() -> str:
    """Without a user, a password or a query."""
    uri = tracking_uri()
    parts = urlsplit(uri)
    return f"{parts.scheme}://{uri.rpartition('@')[2].partition('?')[0]}" if "@" in uri else uri.partition("?")[0]
