"""A contributor's edits to a copy of the package, seen through DVC. The tests run in order."""

import json
import re
import shutil

import pytest

from tests.projects import Project
from thriftseg.studies.template import PACKAGE, template_root

SETTINGS = """
from thriftseg.methods.method import PretrainingMethod


class Brightness(PretrainingMethod):
    power: float = 2


SETTINGS = Brightness
"""
TASK = """
from torch import nn

from thriftseg.data.sampling.samples import CentreCrops
from thriftseg.losses.reduction import batch_mean
from thriftseg.methods.pretraining import PretrainingTask
from thriftseg.models.encoders import build_encoder


class BrightnessTask(PretrainingTask):
    parts = ("encoder",)

    def __init__(self, method, setup):
        super().__init__(method, setup)
        self.network = nn.ModuleDict({"encoder": build_encoder(setup.architecture.encoder)})

    def for_training(self, images):
        return CentreCrops(images, self.setup.size)

    def forward(self, batch, step):
        images = self.normalise(batch["image"])
        errors = self.network["encoder"](images)[-1].mean((1, 2, 3)) - images.mean((1, 2, 3))
        return {"loss": batch_mean(errors.abs() ** self.method.power, step.total)}


TASK = BrightnessTask
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("method")
    for folder in ("profiles", "studies/scribbles/profiles", "studies/few-labels/profiles"):
        shutil.copytree(template_root() / folder, root / folder)
    project = Project(root / "study", "skip=[none, imagenet, orig, cc, has]")
    project.package = shutil.copytree(PACKAGE, root / "src/thriftseg")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(root / "src"))
        project.run("dvc", "repro")
        yield project


def edit(file, old, new):
    text = file.read_text()
    assert re.search(old, text)
    file.write_text(re.sub(old, new, text))


def test_a_method_is_one_folder_and_one_line_and_reruns_no_other_arm(project):
    folder = project.package / "methods/toy"
    folder.mkdir()
    for name, text in (("__init__", ""), ("settings", SETTINGS), ("task", TASK)):
        (folder / f"{name}.py").write_text(text)
    edit(project.package / "methods/__init__.py", r"METHODS = \(", 'METHODS = ("toy",')
    project.set("arms.toy={method: toy, pretrain: {power: 1}}")
    assert project.worked("repro") == {"arm_weights@toy", "arm_pretrain@toy", "arm@toy-0", "score", "aggregate"}
    assert list(project.summary()["arms"]) == ["barlow", "toy"]
    assert json.loads((project.root / "data/generated/plan/forecast.json").read_bytes())["seconds"]["arm_pretrain@toy"]
    assert "<figcaption>toy</figcaption>" in (project.root / "results/report.html").read_text()
    smoke = "from thriftseg.pipeline.smoke import smoke_test; print(smoke_test('pretraining'))"
    assert "'toy-arm'" in project.run("python", "-c", smoke)


def test_editing_inference_or_the_report_and_renaming_classes_trains_nothing(project):
    edit(project.package / "inference/segmenter.py", "WAITING_IMAGES = 64", "WAITING_IMAGES = 32")
    edit(project.package / "report/wording.py", "holds its model", "keeps its model")
    for file in project.package.rglob("*.py"):
        file.write_text(re.sub(r"\b(Trainer|BarlowTwins|SupervisedTask|UNet|Pack)\b", r"\1Renamed", file.read_text()))
    assert project.worked("repro") == {"score", "aggregate"}
    assert "keeps its model" in project.summary()["verdict"]
