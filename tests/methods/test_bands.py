"""Every method and network, on images that are not RGB."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tifffile

import thriftseg
from tests.data.drawn_data import photo, regions, save
from tests.methods.conftest import tiny
from thriftseg.inference.export import export_onnx
from thriftseg.pipeline.in_process import own_root, run_study

GEOGRAPHY = [(33550, "d", 3, (1, 1, 0), True), (33922, "d", 6, (0, 0, 0, 5, 5, 0), True)]


@pytest.mark.parametrize(
    ("study", "bands", "settings"),
    [
        ("pretraining", 10, ["pretrain.distill.enabled=true", "pretrain.distill.teacher=vit_small_patch14_dinov2"]),
        ("scribbles", 2, ["supervision=[pce_crf]"]),
        ("few-labels", 4, ["finetune.dinov2.decoder=texture", "finetune.dinov2.views=3", "finetune.budgets=[100]"]),
    ],
)
def test_from_files_to_an_exported_model(tmp_path, study, bands, settings):
    for n in range(20):
        image = np.dstack([photo(n + 100 * part) for part in range(4)])[..., :bands].astype(np.uint16) * 16
        (tmp_path / "given/images").mkdir(parents=True, exist_ok=True)
        options = {"photometric": "minisblack", "planarconfig": "contig", "extratags": GEOGRAPHY}
        tifffile.imwrite(tmp_path / f"given/images/{n}.tif", image, **options)
        if n < 8:
            save(tmp_path / f"given/masks/{n}.png", regions())
    (tmp_path / "study").mkdir()
    with own_root(tmp_path / "study"):
        run_study(tiny(study, f"data.source={tmp_path / 'given'}", "data.folds=none", *settings))
        model = thriftseg.load("results/best", exact=True)
        assert (model.card.architecture.bands, len(model.card.value_ranges.by_band)) == (bands, bands)
        assert model.card.scale.factor, "a larger map must be seen at the tiles' scale"
        assert model.predict(image).shape == (48, 64)
        if study == "scribbles":
            export_onnx(Path("results/best"), Path("model.onnx"))
            session, pixels = onnxruntime.InferenceSession("model.onnx"), (image // 16).astype(np.uint8)
            assert json.loads(session.get_modelmeta().custom_metadata_map["bands"])["stored"] == bands
            assert np.mean(session.run(["mask"], {"image": pixels[None]})[0][0] == model.predict(pixels)) > 0.99
