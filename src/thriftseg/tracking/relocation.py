"""MLflow stores where artifacts lie as absolute paths. When a study's folder has moved, they are brought along."""

import sqlite3
from contextlib import closing
from pathlib import Path

from thriftseg.runtime import workspace
from thriftseg.tracking.store import ARTIFACTS_FOLDER, database_file

_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def follow_moved_artifacts() -> None:
    """Needs no MLflow, so that `plan` can afford it."""
    database, root = database_file(), workspace.project_root()
    if database is None or not database.exists():
        return

    def present_home(location: str | None) -> str | None:
        before, found, inside = (location or "").rpartition(f"/{ARTIFACTS_FOLDER}")
        if not found or inside[:1] not in ("", "/") or not Path(before).is_absolute() or Path(before) == root:
            return location
        here = f"{root / ARTIFACTS_FOLDER}{inside}"
        if inside:  # a run's files are where they are found
            return here if Path(here).exists() or not Path(before).exists() else location
        # A database outside the study may serve other studies too.
        return here if database.is_relative_to(root) or not Path(before).exists() else location

    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        for table, column in _LOCATIONS if "model_versions" in tables else ():
            stored = [location for (location,) in connection.execute(f"SELECT DISTINCT {column} FROM {table}")]
            for location in stored:
                if (home := present_home(location)) != location:
                    connection.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", (home, location))
