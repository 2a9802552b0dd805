import json
import shutil
import subprocess
from pathlib import Path

import yaml

from tests.projects import user_environment
from thriftseg.studies.params import read_params

RELEASED = Path(__file__).parent / "0.1.0"


def test_a_released_study_names_upgrade_and_then_runs_with_its_settings_splits_and_own_stages(tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=study, env=user_environment(), capture_output=True, text=True)

    study = shutil.copytree(RELEASED / "study", tmp_path / "study")
    mine = "stages:\n  mine:\n    cmd: echo done > mine.txt\n"
    (study / "dvc.yaml").write_text((study / "dvc.yaml.txt").read_text().replace("\nstages:\n", f"\n{mine}"))
    shutil.copytree(RELEASED / "models/unet", study / "results/best")
    run("git", "init")
    run("dvc", "init")
    assert "Run `thriftseg upgrade`" in run("dvc", "repro", "plan").stderr
    assert run("thriftseg", "upgrade").returncode == 0
    assert "up to date" in run("thriftseg", "upgrade").stderr
    assert read_params(study / "params.yaml") == read_params(RELEASED / "study/params.yaml")
    assert "# a timm name" in (study / "params.yaml").read_text()
    assert (study / "results/best/model.json").exists()
    assert "mine" in yaml.safe_load((study / "dvc.yaml").read_bytes())["stages"]

    done = run("dvc", "repro")
    assert done.returncode == 0, done.stderr
    now, then = (json.loads(file.read_bytes()) for file in (study / "results/summary.json", RELEASED / "summary.json"))
    assert (list(now["arms"]), now["test_images"]) == (list(then["arms"]), then["test_images"])
    places = [
        {line.split(",")[0]: line.split(",")[1] for line in (folder / "splits.csv").read_text().splitlines()}
        for folder in (study, RELEASED / "study")
    ]
    assert places[0] == places[1]
