"""Runs a whole study in this process, without DVC or its cache."""

import os
import shutil
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

from thriftseg.pipeline.execution import execute
from thriftseg.pipeline.plan import write_plans
from thriftseg.runtime import workspace
from thriftseg.studies.study import Study
from thriftseg.tracking.run_tags import Context


@contextmanager
def own_root(folder: Path) -> Iterator[None]:
    """Makes `folder` the study's root, with its own state and MLflow store."""
    with chdir(folder), patch.dict(os.environ, DVC_ROOT=str(folder.resolve()), MLFLOW_TRACKING_URI=""):
        yield


def run_study(study: Study, until: str = "aggregate") -> None:
    """In the current folder. Runs reach MLflow when `aggregate` ends."""
    plans = write_plans(study)
    context = Context.read(workspace.CONTEXT)
    for stage in context.stages:
        if stage != "split":
            shutil.rmtree(plans[stage].out, ignore_errors=True)
        execute(stage, plans[stage], context, wait=stage == "aggregate")
        if stage == until:
            break
