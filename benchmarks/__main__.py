"""python -m benchmarks [NAME...] [--voc VOC2007] [--model MODEL] [--json FILE]. Run nothing else meanwhile."""

import argparse
import json
import os
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

from thriftseg.errors import plain_errors

BENCHMARKS = {
    "finetune": "training.finetune",
    "reconstruction": "training.reconstruction",
    "barlow": "training.barlow",
    "compiled": "training.compiled",
    "input": "feeding.input_speed",
    "startup": "feeding.startup",
    "predict": "predicting.predict",
    "predict_dinov2": "predicting.predict_dinov2",
    "crf_refine": "crf.refine_speed",
    "crf_loss": "crf_loss.share_of_step",
    "help": "commands.help_speed",
    "check": "commands.check_speed",
    "check_scaling": "commands.check_scaling",
    "large_image": "commands.large_image",
    "scaling": "scaling.scaling",
}
NEED_A_MODEL = {"predict", "crf_refine", "large_image"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--voc", type=Path, default=Path("data/VOCdevkit/VOC2007"), help="a VOC2007 folder")
    parser.add_argument("--model", type=Path, help="a ResNet34 U-Net trained on VOC; by default one is trained first")
    parser.add_argument("--dinov2", type=Path, help="a DINOv2-S model trained on VOC")
    parser.add_argument("--lightly-train", type=Path, metavar="PYTHON", help="of an environment with lightly-train")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")
    if not (arguments.voc / "JPEGImages").is_dir():
        parser.error(f"{arguments.voc} is not a VOC2007 folder: give one with --voc")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    warnings.simplefilter("ignore")  # the peers'
    os.environ["PYTHONWARNINGS"] = "ignore"
    from benchmarks.bench import Bench
    from thriftseg.pipeline.in_process import own_root

    names, results = arguments.names or list(BENCHMARKS), {}
    bench = Bench(arguments.voc.resolve(), arguments.model and arguments.model.resolve())
    bench.dinov2 = arguments.dinov2 and arguments.dinov2.resolve()
    bench.lightly_train = arguments.lightly_train and arguments.lightly_train.absolute()  # a link, into its venv
    out = arguments.json and arguments.json.resolve()
    with tempfile.TemporaryDirectory() as folder, own_root(Path(folder)):
        if bench.model is None and NEED_A_MODEL.intersection(names):
            bench.train_model()
        for name in names:
            module, function = BENCHMARKS[name].split(".")
            for key, figures in getattr(import_module(f"benchmarks.{module}"), function)(bench).items():
                results[key] = figures
                shown = (f"{k} {v:.4g}" if isinstance(v, float) else f"{k} {v}" for k, v in figures.items())
                print(f"{key}: {', '.join(shown)}", flush=True)
            if out:
                out.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    with plain_errors():
        main()
