"""A saved model as an `mlflow.pyfunc` model. Nothing in it is pickled."""

import re
import tempfile
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import numpy as np
from mlflow import MlflowClient

import thriftseg

REQUIREMENTS = ["torch", "timm", "safetensors", "pydantic", "opencv-python-headless", "pytorch-toolbelt"]


class PyfuncSegmenter:
    def __init__(self, folder: str) -> None:
        self._segmenter = thriftseg.load(folder)

    def predict(self, images: Any, params: dict[str, Any] | None = None) -> np.ndarray:
        """An (H, W, 3) RGB array to (H, W) class numbers, or a stack of them to a stack."""
        if isinstance(images, np.ndarray | list) and np.ndim(images) == 4:
            return np.stack([self._segmenter.predict(image) for image in images])
        return self._segmenter.predict(images)


def _load_pyfunc(data_path: str) -> PyfuncSegmenter:
    """MLflow calls this name."""
    return PyfuncSegmenter(data_path)


def register_model(client: MlflowClient, run_id: str, folder: Path, name: str) -> None:
    name = re.sub(r"[^\w\-]", "-", name)
    versions = client.search_model_versions(f"name = '{name}'")
    if any(version.run_id == run_id for version in versions):
        return
    with tempfile.TemporaryDirectory() as temporary:
        packaged = Path(temporary, "pyfunc")
        mlflow.pyfunc.save_model(
            packaged,
            loader_module=__name__,
            data_path=str(folder),
            code_paths=[str(Path(thriftseg.__file__).parent)],
            pip_requirements=REQUIREMENTS,
        )
        client.log_artifact(run_id, str(packaged))
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    client.create_model_version(name, f"{client.get_run(run_id).info.artifact_uri}/pyfunc", run_id)
