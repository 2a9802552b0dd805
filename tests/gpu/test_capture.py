"""`torch.compile` takes each method's whole forward pass, losses included, as one graph."""

import pytest
import torch

from benchmarks.bench import task_of
from benchmarks.gpu.checks import tiny_study
from thriftseg.pipeline.in_process import own_root, run_study
from thriftseg.training.loop import Trainer
from thriftseg.training.ranks import Ranks

STAGES = {
    "pretraining": ["pretrain@cc", "pretrain@barlow", "finetune@none-0"],
    "few-labels": ["dinov2@100-0", "consistency@100-0"],
}


def first_steps(plan, count=4):
    recipe = plan.recipe.model_copy(update={"epochs": None, "steps": count, "precision": "fp32"})
    trainer = Trainer(task_of(plan), recipe, 0, Ranks(torch.device("cpu")))
    for batch in trainer.batches():
        trainer.step(batch)
    return trainer.position.recent


@pytest.mark.parametrize(("study", "stage"), [(study, stage) for study in STAGES for stage in STAGES[study]])
def test_a_step_is_one_graph_that_computes_the_same(study, stage, tmp_path, monkeypatch):
    graphs, compile_ = [], torch.compile

    def note(graph, inputs):
        graphs.append(graph)
        return graph

    with own_root(tmp_path):
        settings = tiny_study(study)
        plans = settings.stages()
        run_study(settings, until=[name for name in plans if plans[name].kind == "weights"][-1])
        expected = first_steps(plans[stage])
        torch.compiler.reset()
        monkeypatch.setenv("THRIFTSEG_COMPILE", "1")
        monkeypatch.setattr(torch, "compile", lambda module: compile_(module, fullgraph=True, backend=note))
        torch.testing.assert_close(first_steps(plans[stage]), expected, rtol=1e-3, atol=1e-4)
    assert 1 <= len(graphs) <= 2  # the second takes the step's number as a variable
