"""python lightly_train_accuracy.py DATA IMAGES OUT STEPS: trains lightly-train's linear model, and predicts IMAGES.

It runs in an environment of its own. DATA has images/, masks/ and classes.txt, and the masks go to OUT/masks. The model
learns from every mask, on the same DINOv2-S weights as ours. The processor time of the training is printed.
"""

import os
import sys
import time
from pathlib import Path

data, images, out, steps = (*map(Path, sys.argv[1:4]), int(sys.argv[4]))
os.environ |= {"LIGHTLY_TRAIN_EVENTS_DISABLED": "1", "LIGHTLY_TRAIN_CACHE_DIR": str(out / "cache")}

import lightly_train  # noqa: E402
import torch  # noqa: E402
from huggingface_hub import hf_hub_download  # noqa: E402
from PIL import Image  # noqa: E402
from safetensors.torch import load_file  # noqa: E402

SIDE, BATCH_SIZE = 336, 2

# timm keeps Meta's names, and leaves out only the token that pre-training puts in hidden places.
weights = load_file(hf_hub_download("timm/vit_small_patch14_dinov2.lvd142m", "model.safetensors"))
for folder in ("cache/models", "train", "val", "masks", "given"):
    (out / folder).mkdir(parents=True)
torch.save(weights | {"mask_token": torch.zeros(1, 384)}, out / "cache/models/dinov2_vits14_pretrain.pth")


def as_rgb(file: Path, copy: Path) -> Path:
    Image.open(file).convert("RGB").save(copy, compress_level=1)
    return copy


for number, mask in enumerate(sorted((data / "masks").iterdir())):
    (image,) = (data / "images").glob(f"{mask.stem}.*")
    for split in ("train", "val")[: 1 + (number == 0)]:  # it needs a val split, but the last model is the one used
        if image.suffix == ".jpg":
            (out / split / image.name).symlink_to(image.resolve())
        else:
            as_rgb(image, out / split / mask.name)

started = time.process_time()
lightly_train.train_semantic_segmentation(
    out=out / "run",
    model="dinov2/vits14-noreg-linear",
    data={split: {"images": str(out / split), "masks": str(data / "masks")} for split in ("train", "val")}
    | {"classes": dict(enumerate((data / "classes.txt").read_text().splitlines()))},
    steps=steps,
    batch_size=BATCH_SIZE,
    gradient_accumulation_steps=1,
    num_workers=0,
    accelerator="cpu",
    transform_args={"image_size": (SIDE, SIDE)},
)
print(f"{time.process_time() - started:.0f} processor seconds")

model = lightly_train.load_model(out / "run/exported_models/exported_last.pt")
for file in images.iterdir():
    with torch.autocast("cpu", torch.bfloat16):
        mask = model.predict(as_rgb(file, out / "given/image.png"))
    Image.fromarray(mask.byte().numpy()).save(out / "masks" / f"{file.stem}.png")
