import numpy as np
import pytest
from PIL import Image

from thriftseg.formats.labels import LabelClass, default_colour
from thriftseg.formats.scores import Cost, History, Score, SplitCounts, measure_key, pixel_counts
from thriftseg.report.results import StudyResults
from thriftseg.report.study import RunFolders


class StudyMaker:
    """Writes fine-tuning folders for models that get a given share of small random masks right."""

    def __init__(
        self, root, names=("background", "cat", "dog"), images=12, used_classes=None, groups=None, sparse=False
    ):
        self.groups, self.sparse = groups or list(range(images)), sparse
        self.root, self.names, self.runs = root, list(names), []
        self.used = used_classes or len(names)
        self.rng = np.random.default_rng(0)
        self.truth = self.rng.integers(self.used, size=(images, 12, 16), dtype=np.uint8)

    def predict(self, accuracy):
        guesses = self.rng.integers(self.used, size=self.truth.shape, dtype=np.uint8)
        return np.where(self.rng.random(self.truth.shape) < accuracy, self.truth, guesses)

    def counts(self, predictions):
        counts = [pixel_counts(*pair, len(self.names)).tolist() for pair in zip(self.truth, predictions, strict=True)]
        names = [f"image{index}" for index in range(len(counts))]
        return SplitCounts(names=names, counts=counts, groups=self.groups, sparse=self.sparse)

    def add(self, arm, test, val=None, seeds=(1, 2, 3), factors=None, crf=None, split_hash="a", budget=100):
        """`test`, `val` and `crf` are accuracies; `crf` adds an arm with post-processing."""
        for seed in seeds:
            folder = self.root / f"run {len(self.runs)} é"
            self.runs.append(folder)
            (folder / "model").mkdir(parents=True)
            (folder / "model" / "weights.safetensors").write_text(f"{arm} {seed}", encoding="utf-8")
            variants = {"plain": (arm, test, val or test, "none")}
            variants |= {"crf": (f"{arm}+crf", crf, crf, "crf")} if crf else {}
            for variant, (name, on_test, on_val, step) in variants.items():
                predictions = self.predict(on_test)
                Score(
                    arm=name,
                    factors=(factors or {"init": arm}) | ({"postprocessing": step} if crf else {}),
                    seed=seed,
                    split_hash=split_hash,
                    test_set=split_hash,
                    budget=budget,
                    classes=self.names,
                    val=self.counts(self.predict(on_val)),
                    test=self.counts(predictions),
                ).write(folder / "scores" / f"{variant}.json", indent=None)
                (folder / "predictions" / variant).mkdir(parents=True)
                for index, mask in enumerate(predictions[:2]):
                    Image.fromarray(mask[::2, ::2]).save(folder / "predictions" / variant / f"{index}.png")
            curves = {f"val/{measure_key(self.sparse)}": [(10, 0.1 * seed), (20, test)]}
            History(curves=curves, best_step=20).write(folder / "history.json")
            Cost(parameters=24_384_405, training_seconds=600, seconds_per_image=0.05, device="cpu").write(
                folder / "cost.json"
            )
        return self

    def study(self, **changes):
        fields = {
            "title": "A study",
            "runs": [RunFolders(folder, folder) for folder in self.runs],
            "pretrainings": {},
            "baseline": "none",
            "deselected": [],
            "notes": [],
            "classes": [LabelClass(name=name, colour=default_colour(i)) for i, name in enumerate(self.names)],
            "settings": {"finetune": {"epochs": 3}},
            "test_sample": lambda index: (np.full((30, 40, 3), 128, np.uint8), self.truth[index]),
        }
        return StudyResults(**fields | changes)


@pytest.fixture
def maker(tmp_path):
    return lambda **options: StudyMaker(tmp_path / "runs", **options)
