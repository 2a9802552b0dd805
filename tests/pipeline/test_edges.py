import json

import numpy as np
import pytest
from PIL import Image

from tests.methods.conftest import tiny
from tests.projects import mlflow_runs
from thriftseg.errors import ThriftsegError
from thriftseg.pipeline.in_process import own_root, run_study

HOSTILE = ["<b>", "=1+1", "$(x)"]


def run_on(tmp_path, masks, names, *assignments):
    """Without a pool, and with fewer images than a batch."""
    random = np.random.default_rng(0)
    for number, (split, mask) in enumerate(masks):
        folder = tmp_path / "data" / split
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (40, 50, 3), np.uint8)).save(
            folder / f"{HOSTILE[number % 3]}{number}.png"
        )
        Image.fromarray(mask).save(folder / f"{HOSTILE[number % 3]}{number}_mask.png")
    (tmp_path / "data/classes.txt").write_text("\n".join(names))
    (tmp_path / "study").mkdir()
    settings = f"data.source={tmp_path / 'data'}", "encoder=test_resnet", "skip=[none, imagenet, orig, cc, has]"
    with own_root(tmp_path / "study"):
        run_study(tiny("pretraining", *settings, *assignments))
    return json.loads((tmp_path / "study/results/summary.json").read_text())


def stripes(classes):
    return (np.arange(2000).reshape(40, 50) * classes // 2000).astype(np.uint8)


def test_one_class_only(tmp_path):
    summary = run_on(tmp_path, [(split, stripes(1)) for split in ("train", "val", "test")], ["road"])
    assert summary["arms"]["barlow"]["runs"] == [1]


def test_200_classes_some_absent_from_val_and_some_with_hostile_names(tmp_path):
    masks = [("train", stripes(200))] * 3 + [("val", stripes(100)), ("test", stripes(200))]
    summary = run_on(tmp_path, masks, [*HOSTILE, *(f"class {number}" for number in range(197))])
    assert 0 <= summary["arms"]["barlow"]["miou"] < 0.1
    page = (tmp_path / "study/results/report.html").read_text()
    assert "&lt;b&gt;" in page
    (run,) = (
        r for r in mlflow_runs(f"sqlite:///{tmp_path}/study/mlflow.db")[1] if r.data.tags.get("stage") == "finetune"
    )
    assert sum(name.startswith("test_iou/") for name in run.data.metrics) == 200


def test_a_diverged_run_leaves_no_score(tmp_path):
    wild = "finetune.optimiser=sgd", "finetune.encoder_rate=10", "finetune.weight_decay=1e30"
    with pytest.raises(ThriftsegError, match="diverged"):
        run_on(tmp_path, [(split, stripes(2)) for split in ("train", "val", "test")], ["a", "b"], *wild)
    assert not list(tmp_path.rglob("plain.json"))
