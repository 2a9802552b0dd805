import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.data.drawn_data import class_names, photo, save, surveyed
from thriftseg.formats.labels import LabelClass
from thriftseg.labelling.drafts import WRITERS, Draft
from thriftseg.labelling.herding import herd, similarities


def blobs(seed):
    """Regions inside regions, with holes."""
    coarse = Image.fromarray(np.random.default_rng(seed).random((6, 8), np.float32))
    return np.digitize(coarse.resize((400, 300), Image.Resampling.BICUBIC), [0.5, 0.75]).astype(np.uint8)


def accept(root, tool):
    """What someone does in the tool for the first draft, and not for the second."""
    if tool == "labelme":
        file = root / "images/0.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | {"flags": {"checked": True}}))
    elif tool == "cvat":
        file = root / "annotations.xml"
        file.write_text(file.read_text().replace('<tag label="thriftseg draft"', '<tag label="seen"', 1))
    else:
        tasks = json.loads((root / "tasks.json").read_text())
        tasks[0]["annotations"] = tasks[0]["predictions"]
        (root / "tasks.json").write_text(json.dumps(tasks))


@pytest.mark.parametrize("tool", WRITERS)
@pytest.mark.parametrize("first", ["background", "soil"])
def test_a_draft_comes_back_only_once_it_is_accepted(tmp_path, tool, first):
    classes = [LabelClass(name=name, colour=(9, 9, 9)) for name in (first, "<crop>", 'we"ed')]
    drafts = [Draft(f"images/{n}.jpg", blobs(n)) for n in range(2)]
    for n, draft in enumerate(drafts):
        save(tmp_path / draft.name, photo(n, 300, 400))
    WRITERS[tool](tmp_path, drafts, classes)
    assert surveyed(tmp_path).labelled == []
    accept(tmp_path, tool)
    found = surveyed(tmp_path)
    assert (found.problems, [item.sample.mask is None for item in found.items]) == ([], [False, True])
    read = np.array(class_names(found))[found.items[0].sample.mask()]
    assert np.mean(read == np.array([label.name for label in classes])[blobs(0)]) > 0.99


def test_a_corrected_draft_of_a_preview_labels_the_image_itself(tmp_path):
    save(tmp_path / "drafts/a.preview.png", photo(0, 300, 400))
    classes = [LabelClass(name=name, colour=(9, 9, 9)) for name in ("background", "crop", "weed")]
    WRITERS["labelme"](tmp_path / "drafts", [Draft("a.preview.png", blobs(0))], classes)
    save(tmp_path / "data/a.tif", photo(0, 300, 400)[..., 0].astype(np.uint16))
    file = shutil.copytree(tmp_path / "drafts", tmp_path / "data/round 2") / "a.preview.json"
    assert surveyed(tmp_path / "data").labelled == []
    document = json.loads(file.read_text())
    file.write_text(json.dumps(document | {"shapes": document["shapes"][1:]}))
    assert [item.sample.name for item in surveyed(tmp_path / "data").labelled] == ["a.tif"]


def test_herding_visits_each_unlabelled_cluster_and_the_doubtful_one_first():
    random = np.random.default_rng(0)
    descriptors = (random.normal(size=(4, 1, 16)) + 0.05 * random.normal(size=(4, 10, 16))).reshape(40, 16)
    similar, candidates = similarities(descriptors.astype(np.float32)), list(range(1, 40))
    assert {number // 10 for number in herd(similar, [0], candidates, 3)} == {1, 2, 3}
    for hard in (1, 2, 3):
        assert herd(similar, [0], candidates, 1, np.where(np.arange(40) // 10 == hard, 9, 1))[0] // 10 == hard
