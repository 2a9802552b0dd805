"""The parameters and tags of a run."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from thriftseg.formats.records import Record
from thriftseg.runtime import workspace

LEFT_OUT = {"out", "inputs", "code", "content", "mirror", "shown_settings", "trainings", "pretrainings"}
LEFT_OUT |= {"length_settings", "remarks", "picked"}
"""Bookkeeping, and a URL that may hold a password."""


class Context(Record):
    """What labels a study's runs and progress. No stage depends on it."""

    study: str
    profile: str
    experiment: str
    source: str
    stages: dict[str, str]
    """The kind of each selected stage, in an order in which they can run."""


def flat_params(settings: Record) -> dict[str, str]:
    def leaves(prefix: str, values: dict[str, Any]) -> Iterator[tuple[str, str]]:
        for name, value in values.items():
            if isinstance(value, dict) and name not in LEFT_OUT:
                yield from leaves(f"{prefix}{name}.", value)
            elif name not in LEFT_OUT:
                yield prefix + name, str(value)

    return dict(leaves("", settings.model_dump(mode="json")))


def run_tags(context: Context) -> dict[str, str]:
    tags = {
        "study": context.study,
        "profile": context.profile,
        "data": context.source,
    }
    if experiment := os.environ.get("DVC_EXP_NAME"):
        tags["dvc.experiment"] = experiment
    with suppress(OSError, subprocess.CalledProcessError):
        head = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=workspace.project_root(), capture_output=True, text=True, check=True
        )
        tags["mlflow.source.git.commit"] = os.environ.get("DVC_EXP_BASELINE_REV") or head.stdout.strip()
    return tags
