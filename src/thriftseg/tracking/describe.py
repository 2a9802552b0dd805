"""The parameters and tags of a run."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from thriftseg import workspace
from thriftseg.plan.stages import Context
from thriftseg.records import Record

LEFT_OUT = {"out", "code", "content", "mirror", "settings", "runs", "candidates", "pretrainings"}
"""Bookkeeping, and a URL that may hold a password."""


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
