import csv
import json
import os
import re
import shutil
import statistics
import subprocess
import sys

import numpy as np
import pytest

from thriftseg.errors import ThriftsegError
from thriftseg.formats.scores import Score
from thriftseg.report.results import FILES, write_results

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results"


def read(out, name):
    return (out / name).read_text(encoding="utf-8")


def summary(out):
    return json.loads(read(out, "summary.json"))


def rows(out, name):
    with (out / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def edit(path, change):
    content = json.loads(path.read_text(encoding="utf-8"))
    change(content)
    path.write_text(json.dumps(content), encoding="utf-8")


def test_the_table_holds_the_records_scores(maker, out):
    made = maker().add("none", 0.5).add("same", 0.5).add("imagenet", 0.9)
    printed = write_results(made.study(deselected=["barlow"], pretrainings={"has": made.runs[0]}), out)

    runs = [Score.read(folder / "scores" / "plain.json").test.miou() for folder in made.runs[6:]]
    arms = summary(out)["arms"]
    assert list(arms) == ["none", "same", "imagenet"]
    assert arms["imagenet"]["runs"] == runs
    assert arms["imagenet"]["miou"] == pytest.approx(statistics.mean(runs))
    assert arms["imagenet"]["std"] == pytest.approx(np.std(runs, ddof=1))
    assert arms["imagenet"]["difference"]["mean"] == pytest.approx(arms["imagenet"]["miou"] - arms["none"]["miou"])
    assert [row["reading"] for row in rows(out, "table.csv")] == ["", "can't tell", "better"]
    assert json.loads(read(out, "metrics.json")) == {f"{name}@a": round(arm["miou"], 4) for name, arm in arms.items()}
    assert rows(out, "curves.csv")[0] == {"arm": "none", "step": "10", "val_miou": "0.2"}
    for text in (printed, read(out, "table.md"), read(out, "report.html")):
        assert f"{statistics.mean(runs):.3f}" in text
        assert "Use the imagenet arm." in text and "clearly better" in text and "barlow" in text


def test_the_best_model_is_chosen_on_validation_alone(maker, out):
    made = maker().add("none", test=0.95, val=0.5)
    made.add("a", test=0.7, val=0.7, seeds=[1]).add("a", test=0.68, val=0.9, seeds=[2])
    made.add("a", test=0.7, val=0.7, seeds=[3])
    (out / "best").mkdir(parents=True)
    (out / "best" / "stale").touch()
    assert "The choice is in doubt" in write_results(made.study(), out)
    assert summary(out)["best"] == {"arm": "a", "seed": 2, "crf": False, "labels": None}
    assert {path.name: path.read_text() for path in (out / "best").iterdir()} == {"weights.safetensors": "a 2"}


def test_area_errors_and_the_worst_images_are_the_best_models(maker, out):
    study = maker().add("none", 0.5).add("best", 0.9, seeds=[1])
    path = study.runs[-1] / "scores/plain.json"
    score = json.loads(path.read_bytes())
    score["test"]["counts"] = [[[80, 10, 0], [90, 10, 0], [80, 20, 0]]] * 11 + [[[50, 0, 0], [50, 50, 0], [100, 0, 0]]]
    path.write_text(json.dumps(score))
    write_results(study.study(), out)
    summary = json.loads((out / "summary.json").read_bytes())
    cat = summary["areas"]["cat"]
    assert (cat["true"], cat["error"], cat["bias"]) == pytest.approx((1.6 / 12, 1.6 / 12, 0.6 / 12))
    assert summary["worst_images"] == [{"name": "image11", "wrong": 0.5}]


def test_notes_go_wherever_scores_go(maker, out):
    printed = write_results(maker().add("none", 0.5).study(notes=["The images are generated."]), out)
    for text in [printed, *(path.read_text(encoding="utf-8") for path in out.iterdir() if path.is_file())]:
        assert "The images are generated." in text


def test_output_is_repeatable_and_ignores_the_order_of_images(maker, out, tmp_path):
    made = maker().add("none", 0.5).add("a", 0.6)
    write_results(made.study(), out)
    edit(
        made.runs[4] / "scores" / "plain.json",
        lambda score: [part.reverse() for part in score["test"].values() if part],
    )
    write_results(made.study(), tmp_path / "again")
    assert all(read(out, name) == read(tmp_path / "again", name) for name in FILES)


def test_earlier_results_that_link_to_a_cache_are_not_written_through(maker, out, tmp_path):
    (tmp_path / "cached").write_text("old")
    out.mkdir()
    (out / "table.md").hardlink_to(tmp_path / "cached")
    write_results(maker().add("none", 0.5).study(), out)
    assert (tmp_path / "cached").read_text() == "old"


def test_arms_are_paired_on_the_seeds_they_share(maker, out):
    made = maker().add("none", 0.5, seeds=[1, 2]).add("a", 0.6, seeds=[3, 2]).add("b", 0.9, seeds=[7])
    assert "no seed in common" in write_results(made.study(), out)
    arms = summary(out)["arms"]
    assert arms["a"]["seeds"] == [2, 3]
    assert arms["a"]["difference"]["mean"] == pytest.approx(arms["a"]["runs"][0] - arms["none"]["runs"][1])
    assert arms["b"]["difference"] is None


def test_one_seed_admits_what_is_unmeasured(maker, out):
    printed = write_results(maker().add("none", 0.4, seeds=[1]).add("a", 0.9, seeds=[1]).study(), out)
    assert summary(out)["arms"]["a"]["std"] is None
    assert "seed variation is unmeasured" in printed and "clearly" not in printed


def test_one_class_one_image_and_no_baseline(maker, out):
    made = maker(names=["all"], images=1).add("a", 0.5, seeds=[1])
    shutil.rmtree(made.runs[0] / "predictions")
    assert "The baseline, none, is not among the results" in write_results(made.study(), out)
    assert summary(out)["arms"]["a"]["miou"] == 1


def test_classes_that_are_left_out_are_named(maker, out):
    names = [f"class {number}" for number in range(200)]
    made = maker(names=names, used_classes=198, images=24).add("none", 0.5, seeds=[1, 2])

    def predict_the_last_class(score):
        score["test"]["counts"][0][2][199] = 5

    edit(made.runs[1] / "scores" / "plain.json", predict_the_last_class)
    printed = write_results(made.study(), out)
    assert "neither truth nor prediction: class 198." in printed and "left out of the others: class 199." in printed
    arm = summary(out)["arms"]["none"]
    assert arm["left_out"] == [["class 198", "class 199"], ["class 198"]]
    assert arm["class_iou"][198:] == [None, 0]


def test_the_weak_label_table_and_its_gains(maker, out):
    made = maker()
    for encoder, start in (("vgg", 0.3), ("resnet", 0.5)):
        for supervision, extra in (("pce", 0), ("pce_crf", 0.15), ("full", 0.3)):
            factors = {"encoder": encoder, "supervision": supervision}
            made.add(f"{encoder}-{supervision}", start + extra, factors=factors, crf=start + extra + 0.1)
    printed = write_results(made.study(baseline=None), out)

    found = summary(out)
    miou = {name: arm["miou"] for name, arm in found["arms"].items()}
    assert found["best"]["arm"] == "resnet-full+crf" and found["best"]["crf"] and "--crf" in printed
    cells = [f"{miou[f'vgg-{s}']:.3f} / {miou[f'vgg-{s}+crf']:.3f}" for s in ("pce", "pce_crf", "full")]
    assert re.search(r"vgg +" + " +".join(cells), printed)
    assert [(gain["arm"], gain["over"]) for gain in found["gains"]["crf_loss"]] == [
        (f"{encoder}-pce_crf{step}", f"{encoder}-pce{step}") for encoder in ("vgg", "resnet") for step in ("", "+crf")
    ]
    gap = found["gains"]["full_masks"][0]
    assert gap["difference"]["mean"] == pytest.approx(miou["vgg-full"] - miou["vgg-pce"]) and "full over pce" in printed
    assert len(found["gains"]["postprocessing"]) == 6
    for gain in found["gains"]["postprocessing"]:
        assert gain["difference"]["mean"] == pytest.approx(miou[gain["over"] + "+crf"] - miou[gain["over"]])


def test_miou_against_labels(maker, out):
    made = maker()
    for model, labels, accuracy in (("unet", 100, 0.7), ("unet", 20, 0.4), ("dino", 100, 0.9)):
        made.add(f"{model}-{labels}", accuracy, factors={"model": model, "supervision": "full", "labels": labels})
    printed = write_results(made.study(), out)
    miou = [f"{arm['miou']:.3f}" for arm in summary(out)["arms"].values()]
    assert re.search(rf"Model +20 +100\n +unet +{miou[1]} +{miou[0]}\n +dino +- +{miou[2]}", printed)
    assert "Test mIoU against labels" in read(out, "report.html")


def test_text_stays_text(maker, out):
    made = maker().add("none", 0.9).add("=1+1", 0.5).add("a|<b>$x^$\x1b[2J", 0.5)
    printed = write_results(made.study(notes=["@note"]), out)
    for name in ("table.csv", "curves.csv"):
        assert "'=1+1" in {row["arm"] for row in rows(out, name)}
        assert rows(out, name)[0]["notes"] == "'@note"
    assert float(rows(out, "table.csv")[1]["difference"]) < 0
    assert r"a\|\<b\>\$x^\$" in read(out, "table.md")
    assert "<b>" not in read(out, "report.html")
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda score: score.update(split_hash="b"), "different images or masks"),
        (lambda score: score.update(seed=1), "also named 'none'"),
        (lambda score: score.update(format=3), "newer thriftseg"),
        (lambda score: score["classes"].reverse(), "classes are not the study's"),
        (lambda score: score["test"]["counts"][3].pop(), "counts for each image and class"),
    ],
)
def test_records_that_do_not_belong_are_refused_and_nothing_is_lost(maker, out, change, message):
    made = maker().add("none", 0.5)
    out.mkdir()
    (out / "table.md").write_text("earlier")
    edit(made.runs[1] / "scores" / "plain.json", change)
    with pytest.raises(ThriftsegError, match=message) as refusal:
        write_results(made.study(), out)
    assert str(made.runs[1]) in str(refusal.value)
    assert {path.name: path.read_text() for path in out.iterdir()} == {"table.md": "earlier"}


def test_no_runs_and_no_model_are_clear_errors(maker, out):
    made = maker()
    with pytest.raises(ThriftsegError, match="nothing to report"):
        write_results(made.study(), out)
    shutil.rmtree(made.add("none", 0.5, seeds=[1]).runs[0] / "model")
    with pytest.raises(ThriftsegError, match="best model is missing"):
        write_results(made.study(), out)


def test_the_report_loads_no_training_library():
    check = "import sys, thriftseg.report.results; print({'torch', 'mlflow', 'dvc'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"


def test_the_page_in_a_browser(maker, out, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    text = "<b>猫 $x^$</b><script>document.body.remove()</script>"
    made = maker(names=["background", text]).add("none", 0.5).add(text, 0.9)
    write_results(made.study(title=text, notes=[text], settings={text: text}, pretrainings={text: made.runs[0]}), out)
    assert not re.search(r"(?:src|href)=\"(?!data:)|url\(|@import", read(out, "report.html"))

    # The page runs no script, so one around it counts the pictures that the browser could decode.
    (out / "probe.html").write_text(
        """<iframe src="report.html" width="1280" onload="const page = this.contentDocument;
        document.body.textContent = JSON.stringify({
            drawn: [...page.images].map(image => image.naturalWidth > 0),
            markup: page.querySelectorAll('b, script').length,
            verdict: page.querySelector('h2').textContent.length,
            overflows: page.documentElement.scrollWidth > 1280})"></iframe>"""
    )
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--allow-file-access-from-files", "--dump-dom"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", (out / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert json.loads(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]) == {
        "drawn": [True] * (2 * 4 + 1),  # two samples in four columns, and the validation curve
        "markup": 0,
        "verdict": len(f"Use the {text} arm."),
        "overflows": False,
    }
