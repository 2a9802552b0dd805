"""python lightly_train_peer.py SIDE CLASSES OUT FILE...: prints lightly-train's images a second, files to files.

It runs in an environment of its own. The weights are random, which changes nothing about its speed.
"""

import os
import sys
import time
from pathlib import Path

os.environ["LIGHTLY_TRAIN_EVENTS_DISABLED"] = "1"

import torch
from lightly_train._task_models.linear_semantic_segmentation.task_model import LinearSemanticSegmentation
from PIL import Image

side, classes, out, *files = sys.argv[1:]
model = LinearSemanticSegmentation(
    model_name="dinov2/vits14-noreg-linear",
    classes={number: str(number) for number in range(int(classes))},
    class_ignore_index=None,
    backbone_freeze=True,
    image_size=(int(side), int(side)),
    image_normalize={"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
    load_weights=False,
).eval()
with torch.autocast("cpu", torch.bfloat16, enabled=bool(torch.cpu.get_capabilities().get("avx512_bf16"))):
    model.predict(files[0])
    started = time.perf_counter()
    for file in files:
        Image.fromarray(model.predict(file).byte().numpy()).save(Path(out, f"{Path(file).stem}.png"))
print(len(files) / (time.perf_counter() - started))
