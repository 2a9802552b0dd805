"""A saved model as an `mlflow.pyfunc` model. Nothing in it is pickled."""

import re
import tempfile
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
from mlflow import MlflowClient

import thriftseg

REQUIREMENTS = [
    *("numpy", "opencv-python-headless", "openvino", "pillow", "platformdirs", "pydantic", "pytorch-toolbelt", "rich"),
    *("safetensors", "timm", "torch", "torchvision"),
]


def register_model(client: MlflowClient, run_id: str, folder: Path, name: str) -> None:
    name = re.sub(r"[^\w\-]", "-", name)
    versions = client.search_model_versions(f"name = '{name}'")
    if any(earlier.run_id == run_id for earlier in versions):
        return
    with tempfile.TemporaryDirectory() as temporary:
        packaged = Path(temporary, "pyfunc")
        mlflow.pyfunc.save_model(
            packaged,
            loader_module="thriftseg.inference.serving",
            data_path=str(folder),
            code_paths=[str(Path(thriftseg.__file__).parent)],
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in REQUIREMENTS],
        )
        client.log_artifact(run_id, str(packaged))
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    client.create_model_version(name, f"{client.get_run(run_id).info.artifact_uri}/pyfunc", run_id)
