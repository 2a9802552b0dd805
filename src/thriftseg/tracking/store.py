"""Which MLflow store is used. Reading this needs no MLflow."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from thriftseg import workspace


def own_database() -> Path | None:
    """The project's SQLite file, unless MLFLOW_TRACKING_URI selects another store."""
    return None if os.environ.get("MLFLOW_TRACKING_URI") else workspace.project_root() / "mlflow.db"


def tracking_uri() -> str:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{own_database()}"
    if uri.startswith("sqlite:///"):  # a relative file would vanish with a queued experiment's folder
        return f"sqlite:///{workspace.project_root() / uri.removeprefix('sqlite:///')}"
    return uri


def artifact_root() -> str | None:
    """None lets a server choose. Otherwise MLflow would fix it from whichever folder first logged."""
    return None if tracking_uri().startswith(("http", "databricks")) else str(workspace.project_root() / "mlartifacts")


def public_uri() -> str:
    """Without a user, a password or a query."""
    uri = tracking_uri()
    parts = urlsplit(uri)
    return f"{parts.scheme}://{uri.rpartition('@')[2].partition('?')[0]}" if "@" in uri else uri.partition("?")[0]
