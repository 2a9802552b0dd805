"""Fetches or generates the source. It lies outside DVC's outputs, so that DVC never wipes or copies it."""

from pathlib import Path

from filelock import FileLock

from thriftseg.data.archives import provide
from thriftseg.data.sources.demo import generate_demo
from thriftseg.formats.records import Record
from thriftseg.pipeline.job import Job
from thriftseg.runtime import workspace
from thriftseg.runtime.files import text_hash
from thriftseg.studies.plans import DownloadPlan


class Receipt(Record):
    source: str
    """Changes when the source's content does."""


def run(plan: DownloadPlan, job: Job) -> None:
    root = provided_source(plan)
    Receipt(source=text_hash(plan.model_dump_json())).write(plan.out)
    job.log.tags({"folder": root})


def provided_source(plan: DownloadPlan) -> Path:
    """The source's folder. This does nothing if it is already there."""
    data, unpacked = plan.data, workspace.resolve(workspace.UNPACKED)
    archives = workspace.resolve(data.archives)
    is_folder = data.mirror and "://" not in data.mirror
    provide(
        data.model_copy(update={"mirror": str(workspace.resolve(str(data.mirror)))}) if is_folder else data,
        archives,
        unpacked,
    )
    if data.source == "voc":
        return unpacked
    if data.source != "demo":
        return workspace.resolve(data.source)
    folder = workspace.state_folder("demo") / text_hash(data.demo_images, data.seed, plan.code)
    with FileLock(f"{folder}.lock"):
        if not (folder / "complete").exists():
            generate_demo(folder, data.demo_images, data.seed)
            (folder / "complete").touch()
    return folder
