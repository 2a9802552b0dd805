"""A starting point that takes no training here: published weights, an earlier pre-training, or none."""

import shutil

import safetensors.numpy

from thriftseg import workspace
from thriftseg.models.card import CARD_FILE, WEIGHTS_FILE, Normalisation, Origin, PretrainedCard
from thriftseg.pipeline.job import Job
from thriftseg.plan.stages import WeightsPlan


def run(plan: WeightsPlan, job: Job) -> None:
    file = workspace.resolve(plan.file) if plan.file else None
    plan.out.mkdir(parents=True, exist_ok=True)
    if plan.weights:
        from thriftseg.models.pretrained import fetch_pretrained  # the other two need no torch

        fetch_pretrained(plan.weights, file, workspace.state_folder("weights"), plan.out, plan.arm)
    elif file:
        for name in (CARD_FILE, WEIGHTS_FILE):
            shutil.copyfile(file / name, plan.out / name)
    else:
        colours = Normalisation.read(workspace.NORMALISATION)
        card = PretrainedCard(encoder=plan.encoder, parts=[], normalisation=colours, origin=Origin(arm=plan.arm))
        card.write(plan.out / CARD_FILE)
        (plan.out / WEIGHTS_FILE).write_bytes(safetensors.numpy.save({}))
    job.journal.artifact(plan.out / CARD_FILE, CARD_FILE)
