import shutil

import pytest

from tests.methods.conftest import tiny
from thriftseg.pipeline.in_process import own_root
from thriftseg.pipeline.plan import with_code_hash
from thriftseg.studies import code_hash

SHOWN = {
    "pretraining": ["split", "pretrain@barlow", "pretrain@cc", "finetune@cc-0", "score", "aggregate"],
    "few-labels": ["dinov2@100-0", "consistency@100-0", "teach", "student@0"],
}
PRETRAININGS = {"pretrain@barlow", "pretrain@cc"}
FINETUNINGS = {"finetune@cc-0", "dinov2@100-0", "consistency@100-0", "student@0"}


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    with own_root(tmp_path_factory.mktemp("study")):
        return {name: tiny(study).stages()[name] for study, names in SHOWN.items() for name in names}


def hashes(plans):
    code_hash.code_hash.cache_clear()
    code_hash._module.cache_clear()
    code_hash._outlined.cache_clear()
    return {name: with_code_hash(plan).code for name, plan in plans.items()}


@pytest.fixture(scope="module")
def before(plans):
    yield hashes(plans)
    hashes({})


@pytest.mark.parametrize(
    ("file", "old", "new", "stages"),
    [
        ("training/optimisers.py", "MOMENTUM = 0.9", "MOMENTUM = 0.8", PRETRAININGS | FINETUNINGS),
        ("training/optimisers.py", "MOMENTUM = 0.9", "UNUSED = 1  # a comment\nMOMENTUM = 0.9", set()),
        ("training/optimisers.py", "MOMENTUM = 0.9", "MOMENTUM = 0.9\ntorch.seed()", PRETRAININGS | FINETUNINGS),
        ("training/loop.py", "training diverged", "it diverged", set()),
        ("settings/recipes.py", '"sgd", ', '"sgd", "lamb", ', set()),
        ("losses/segmentation.py", "= 1e-3", "= 1e-4", FINETUNINGS),
        ("losses/barlow.py", "1e-5", "1e-4", {"pretrain@barlow"}),
        ("methods/reconstruction/settings.py", "round(low), 1", "round(low), 2", PRETRAININGS),
        ("methods/consistency/task.py", "+ unsupervised) / 2", "+ unsupervised) / 3", {"consistency@100-0"}),
        ("crf/lattice.py", "import torch\n", "import numpy as torch\n", FINETUNINGS | {"score", "aggregate"}),
        ("inference/upsampling.py", "CRF_MARGIN = 96", "CRF_MARGIN = 90", {"score", "aggregate"}),
        ("report/wording.py", "is clearly better", "is better", {"aggregate"}),
        ("report/templates/report.html", "<h1>", "<h1>A", {"aggregate"}),
        ("data/splitting/details.py", "_NOISE = 0.3", "_NOISE = 0.4", {"split"}),
    ],
)
def test_an_edit_changes_the_stages_that_use_it(plans, before, tmp_path, monkeypatch, file, old, new, stages):
    package = shutil.copytree(code_hash.PACKAGE, tmp_path / "thriftseg", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(code_hash, "PACKAGE", package)
    assert old in (package / file).read_text()
    (package / file).write_text((package / file).read_text().replace(old, new))
    assert {name for name, digest in hashes(plans).items() if digest != before[name]} == stages
