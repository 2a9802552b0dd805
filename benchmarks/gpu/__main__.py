"""python -m benchmarks.gpu --voc VOC2007: the GPU tests, the benchmarks and a training on VOC, in one report."""

import argparse
import json
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import torch

from benchmarks.gpu import simulated
from thriftseg.errors import plain_errors
from thriftseg.runtime.gpus import visible_gpus

SECONDS = 570
PARTS = {
    "tests": ["gpu.checks.every_task", "gpu.checks.predicting", "gpu.checks.memory_estimates"],
    "real data": ["gpu.real_data.train_unet"],
    "speed": [
        *("training.reconstruction", "training.finetune", "feeding.input_speed", "predicting.predict"),
        *("crf.refine_speed", "training.barlow", "crf_loss.share_of_step", "training.compiled"),
    ],
}
"""The most telling come first, since whatever is left when the time is up is not run."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(map(repr, PARTS))}; all by default")
    parser.add_argument("--voc", type=Path, default=Path("data/VOCdevkit/VOC2007"), help="a VOC2007 folder")
    parser.add_argument("--weights", type=Path, help="ResNet34's ImageNet weights, where they can't be downloaded")
    parser.add_argument("--out", type=Path, default=Path("gpu-report.json"))
    parser.add_argument("--seconds", type=float, default=SECONDS, help="when to stop")
    parser.add_argument("--simulate", choices=simulated.CAPABILITIES, help="on the CPU, small; its times mean nothing")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is called {min(unknown)}")
    if not arguments.simulate and not visible_gpus():
        sys.exit("error: there is no GPU, so nothing was checked.")
    if arguments.parts != ["tests"] and not (arguments.voc / "JPEGImages").is_dir():
        parser.error(f"{arguments.voc} is not a VOC2007 folder: give one with --voc, or to make as VOC=")
    return arguments


def work(names: list[str], voc: Path, weights: Path | None, folder: Path, results) -> None:
    os.setsid()  # so that its own children end with it
    multiprocessing.set_start_method(None, force=True)  # loaders start their workers as they would in a script
    from benchmarks.bench import Bench
    from thriftseg.pipeline.in_process import own_root
    from thriftseg.runtime.hardware import describe_all

    results.send(("device", describe_all()))
    bench = Bench(voc, None, weights)
    for name in names:
        started, (module, _, function), is_test = time.monotonic(), name.rpartition("."), name in PARTS["tests"]
        (root := folder / ("tests" if is_test else "voc")).mkdir(exist_ok=True)
        try:
            with own_root(root):
                figures = getattr(import_module(f"benchmarks.{module}"), function)(*[bench] * (not is_test))
            result = {"outcome": "passed", **figures}
        except ModuleNotFoundError as error:
            result = {"outcome": f"not run, for want of {error.name}"}
        except Exception:
            result = {"outcome": "failed", "cause": traceback.format_exc()}
        results.send((name, result | {"seconds": round(time.monotonic() - started)}))


def main() -> None:
    deadline = time.monotonic() + (arguments := parse_arguments()).seconds
    os.environ |= {"PYTHONWARNINGS": "ignore"} | (
        {simulated.VARIABLE: arguments.simulate} if arguments.simulate else {}
    )
    names = [name for part in arguments.parts or PARTS for name in PARTS[part]]
    report = {"torch": torch.__version__, "device": None} | {name: {"outcome": "not run in time"} for name in names}
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder:
        paths = arguments.voc.resolve(), arguments.weights and arguments.weights.resolve(), Path(folder)
        # By its module's name, since a spawned process doesn't import a package's __main__.
        worker = spawn.Process(target=import_module("benchmarks.gpu.__main__").work, args=(names, *paths, theirs))
        worker.start()
        theirs.close()
        try:
            while ours.poll(max(deadline - time.monotonic(), 0)):
                name, report[name] = ours.recv()
                print(f"{name}: {json.dumps(report[name])}", flush=True)
        except EOFError:
            pass
        finally:
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
            worker.join()
            arguments.out.write_text(json.dumps(report, indent=1))
    if unfinished := [name for name in names if report[name]["outcome"] != "passed"]:
        sys.exit(f"error: {arguments.out} says why these did not pass: {', '.join(unfinished)}")
    print(f"Everything passed on {report['device']}. The report is {arguments.out}.")


if __name__ == "__main__":
    with plain_errors():
        main()
