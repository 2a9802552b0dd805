"""Requests go through the function that `mlflow models serve` calls."""

import base64
import io
import json
from functools import partial

import mlflow.pyfunc
import numpy as np
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import invocations
from PIL import Image

from tests.inference.colour_model import colour_segmenter, stripes
from thriftseg.inference.segmenter import Segmenter

IMAGE, MASK = stripes()


@pytest.fixture
def post(tmp_path, monkeypatch):
    monkeypatch.setattr(Segmenter, "load", lambda _: colour_segmenter())
    (tmp_path / "best").mkdir()
    options = {"loader_module": "thriftseg.inference.serving", "pip_requirements": []}
    mlflow.pyfunc.save_model(tmp_path / "served", data_path=str(tmp_path / "best"), **options)
    model = mlflow.pyfunc.load_model(str(tmp_path / "served"))
    answer = partial(invocations, content_type="application/json", model=model, input_schema=None)
    return lambda body: json.loads(answer(json.dumps(body)).response)["predictions"]


def encoded(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


@pytest.mark.parametrize(
    "body",
    [
        lambda files: {"inputs": files},
        lambda files: {"inputs": {"image": files}},
        lambda files: {"dataframe_records": [{"image": file} for file in files]},
    ],
)
def test_encoded_images_give_encoded_masks(post, body):
    masks = post(body([encoded(IMAGE), encoded(IMAGE[:24, ::-1])]))
    for mask, expected in zip(masks, (MASK, MASK[:24, ::-1]), strict=True):
        assert np.array_equal(Image.open(io.BytesIO(base64.b64decode(mask))), expected)


def test_pixels_as_numbers_give_class_numbers(post):
    assert post({"inputs": IMAGE.tolist()}) == MASK.tolist()
    assert post({"inputs": [IMAGE.tolist()]}) == [MASK.tolist()]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (["abc"], "base64"),
        (["aGVsbG8="], "not a readable"),
        ([[[0, 0, 256]]], "from 0 to 255"),
        ({"a": [1]}, "`image`"),
    ],
)
def test_a_bad_request_is_told_why(post, inputs, cause):
    with pytest.raises(MlflowException, match=cause) as raised:
        post({"inputs": inputs})
    assert raised.value.get_http_status_code() == 400
