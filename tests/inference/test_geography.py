import csv

import numpy as np
import pytest
import rasterio
import tifffile
import torch
from affine import dumpsw
from PIL import Image

from tests.inference.colour_model import BrightestChannel, colour_segmenter
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import Bands, Normalisation
from thriftseg.inference import rasters, writing
from thriftseg.inference.predict import predict_files
from thriftseg.inference.segmenter import Segmenter

PLACE = {"crs": "EPSG:32617", "transform": rasterio.Affine(0.6, 0.1, 266115.6, 0.1, -0.6, 4303356)}


def four_bands(**scale):
    card, network = colour_segmenter(("soil", "crop", "weed", "water"), **scale).card, BrightestChannel()
    network.tile_side = 256
    changes = {
        "architecture": card.architecture.model_copy(update={"bands": 4}),
        "normalisation": Normalisation(mean=(0.5,) * 4, std=(0.25,) * 4),
        "bands": Bands(stored=4),
    }
    return Segmenter(card.model_copy(update=changes), network, torch.device("cpu"))


@pytest.fixture
def scene(tmp_path):
    """Its top left corner has no data."""
    coarse = np.random.default_rng(0).integers(20, 250, (4, 14, 12), np.uint8)
    values = np.stack([Image.fromarray(band).resize((600, 700), Image.Resampling.BILINEAR) for band in coarse])
    values[:, :50, :80] = 0
    shape = {"count": 4, "height": 700, "width": 600, "dtype": "uint8", "nodata": 0, "tiled": True}
    with rasterio.open(tmp_path / "scene.tif", "w", "GTiff", **shape, **PLACE, compress="deflate") as file:
        file.write(values)
    return values


@pytest.fixture
def predict(tmp_path, monkeypatch):
    for name in ("model.json", "weights.safetensors"):
        (tmp_path / name).touch()

    def run(segmenter, out, crf=False):
        monkeypatch.setattr(Segmenter, "load", lambda model, exact: segmenter)
        options = {"overlay": True, "flip": False, "crf": crf, "table": tmp_path / "cover.csv"}
        assert predict_files(tmp_path, [tmp_path / "scene.tif"], tmp_path / out, **options) == 0
        return tifffile.imread(next((tmp_path / out).glob("scene*.tif")))

    return run


def test_a_mask_lies_where_its_image_does(tmp_path, scene, predict, capsys):
    mask = predict(four_bands(), "out")
    with rasterio.open(tmp_path / "out/scene.tif") as file:
        assert (file.crs, file.transform, file.nodata) == (PLACE["crs"], PLACE["transform"], 255)
        assert file.colormap(1)[1][:3] == (128, 0, 0)
    assert np.array_equal(mask == 255, ~scene.any(0)) and np.mean(mask == scene.argmax(0)) > 0.97
    assert np.array_equal(np.array(Image.open(tmp_path / "out/scene.png"))[50:], mask[50:])
    table = (tmp_path / "cover.csv").read_text()
    assert float(next(csv.DictReader(table.splitlines()))["water"]) == pytest.approx(np.mean(mask == 3), abs=1e-5)
    predict(four_bands(), "out")
    assert "Kept 1 mask" in capsys.readouterr().err and (tmp_path / "cover.csv").read_text() == table


@pytest.mark.parametrize(
    ("scale", "crf"),
    [({"factor": 1}, True), ({"factor": 1.3}, False), ({"factor": 0.6}, False), ({"short_side": 64}, False)],
)
@pytest.mark.parametrize("too_large_for_png", [False, True])
def test_windows_give_the_whole_images_mask(tmp_path, scene, predict, monkeypatch, scale, crf, too_large_for_png):
    whole = predict(four_bands(**scale), "whole", crf)
    monkeypatch.setattr(rasters, "LEAST_PIXELS", 1000)
    monkeypatch.setattr(rasters, "READ_ROWS", 128)
    monkeypatch.setattr(writing, "read_stored", None)
    monkeypatch.setattr(writing, "MAX_PIXELS", 1000 if too_large_for_png else 10**6)
    assert np.mean(predict(four_bands(**scale), "windows", crf) == whole) > 0.999
    assert (tmp_path / "windows/scene.png").exists() != too_large_for_png
    assert Image.open(tmp_path / "windows/overlays/scene.jpg").size == (600, 700)


def test_the_image_is_never_replaced_by_its_mask(tmp_path, scene, predict):
    content = (tmp_path / "scene.tif").read_bytes()
    predict(four_bands(), ".")
    assert (tmp_path / "scene.tif").read_bytes() == content and len(list(tmp_path.glob("*.tif"))) == 2


def test_a_model_needs_its_bands_and_one_of_three_leaves_out_a_fourth(scene):
    image = scene.transpose(1, 2, 0)
    assert np.array_equal(colour_segmenter().predict(image), colour_segmenter().predict(image[..., :3]))
    for lacking in (image[..., :3], Image.fromarray(image[..., :3].copy()).convert("RGBA")):
        with pytest.raises(ThriftsegError, match=r"width, 4\)|has 3 bands"):
            four_bands().predict(lacking)


@pytest.mark.parametrize("beside", ["world file and .prj", ".aux.xml"])
@pytest.mark.usefixtures("predict")
def test_geography_beside_a_photo_goes_beside_its_mask(tmp_path, monkeypatch, beside):
    monkeypatch.setattr(Segmenter, "load", lambda model, exact: colour_segmenter(("soil", "crop", "weed")))
    photo, shape = tmp_path / "field.jpg", {"count": 3, "height": 40, "width": 60, "dtype": "uint8"}
    options = {"overlay": False, "flip": False, "crf": False, "table": None}
    Image.new("RGB", (60, 40)).save(photo)
    assert predict_files(tmp_path, [photo], tmp_path / "out", **options) == 0
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["field.png"]
    if beside == ".aux.xml":
        with rasterio.open(photo, "w", "JPEG", **shape, **PLACE) as file:
            file.write(np.zeros((3, 40, 60), np.uint8))
    else:
        (tmp_path / "field.JGW").write_text(dumpsw(PLACE["transform"]))
        (tmp_path / "field.prj").write_text(rasterio.CRS.from_string(PLACE["crs"]).to_wkt())
    assert predict_files(tmp_path, [photo], tmp_path / "out", **options) == 0
    with rasterio.open(tmp_path / "out/field.png") as file:
        assert file.crs == PLACE["crs"] and file.transform.almost_equals(PLACE["transform"])
        assert file.colorinterp == (rasterio.enums.ColorInterp.palette,)
