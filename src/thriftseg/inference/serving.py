"""A model as MLflow calls it, in Python and behind `mlflow models serve`.

It declares no signature, because MLflow would then refuse either the arrays or the encoded images.
"""

import base64
import binascii
import io
from typing import Any, cast

import numpy as np
from mlflow.exceptions import MlflowException
from PIL import Image

from thriftseg.data.images import read_stored
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import palette
from thriftseg.inference.pixels import as_model_sees
from thriftseg.inference.segmenter import Segmenter


class ServedModel:
    def __init__(self, folder: str) -> None:
        self._segmenter = Segmenter.load(folder)

    def predict(self, images: Any, params: dict[str, Any] | None = None) -> Any:
        """Image files, in base64, to their masks as PNG files in base64; or pixels, or a stack, to class numbers."""
        try:
            if isinstance(images, Image.Image):
                return self._segmenter.predict(cast(Any, images))
            if hasattr(images, "keys"):  # a table or a mapping
                if "image" not in images:
                    raise ThriftsegError("give the images under the name `image`")
                images = images["image"]
            if (array := np.asarray(images)).dtype.kind in "OSU":
                return [self._encoded_mask(file) for file in np.asarray(images, object).ravel()]
            if array.dtype == np.int64:  # as JSON's whole numbers arrive
                if array.size and not 0 <= array.min() <= array.max() <= 255:
                    raise ThriftsegError("pixels that are sent as numbers must lie from 0 to 255; send a file instead")
                array = array.astype(np.uint8)
            if array.ndim == 4:
                return np.stack(list(self._segmenter.predict_many(array)))
            return self._segmenter.predict(array)
        except ThriftsegError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error

    def _encoded_mask(self, file: str | bytes) -> str:
        try:
            content = file if isinstance(file, bytes) else base64.b64decode(file)
        except (binascii.Error, TypeError, ValueError) as error:
            raise ThriftsegError("an image is not a file's content in base64") from error
        pixels = as_model_sees(read_stored("an image in the request", content), self._segmenter.card)
        mask = Image.fromarray(self._segmenter.predict(pixels))
        mask.putpalette(palette(self._segmenter.card.classes))
        mask.save(encoded := io.BytesIO(), "PNG")
        return base64.b64encode(encoded.getvalue()).decode()


def _load_pyfunc(data_path: str) -> ServedModel:
    """MLflow calls this name."""
    return ServedModel(data_path)
