"""A starting point that takes no training here: published weights, a checkpoint, an earlier pre-training, or none."""

import shutil

import safetensors.numpy

from thriftseg.formats.card import CARD_FILE, WEIGHTS_FILE, Normalisation, Origin, PretrainedCard
from thriftseg.models.published import IMAGENET_COLOURS, encoder_of
from thriftseg.pipeline.job import Job, files_hash
from thriftseg.runtime import workspace
from thriftseg.studies.plans import WeightsPlan


def run(plan: WeightsPlan, job: Job) -> None:
    write_start(plan)
    job.log.artifact(plan.out / CARD_FILE, CARD_FILE)


def write_start(plan: WeightsPlan) -> None:
    file = workspace.resolve(plan.file) if plan.file else None
    plan.out.mkdir(parents=True, exist_ok=True)
    if plan.random:
        measured, encoder = workspace.NORMALISATION in plan.inputs, encoder_of(plan.weights)
        colours = Normalisation.read(workspace.NORMALISATION) if measured else IMAGENET_COLOURS
        card = PretrainedCard(encoder=encoder, parts=[], normalisation=colours, origin=Origin(arm=plan.arm))
        card.write(plan.out / CARD_FILE)
        (plan.out / WEIGHTS_FILE).write_bytes(safetensors.numpy.save({}))
    elif file and file.is_dir():
        for name in (CARD_FILE, WEIGHTS_FILE):
            shutil.copyfile(file / name, plan.out / name)
    else:
        from thriftseg.models.pretrained import fetch_pretrained  # the other two need no torch

        fetch_pretrained(plan.weights, file, workspace.state_folder("weights"), plan.out, plan.arm)
    if plan.stamped:
        (plan.out / "packs.txt").write_text(files_hash(plan.stamped))
