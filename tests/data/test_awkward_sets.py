import json
import re
import shlex

import numpy as np
import pytest

from tests.data.awkward_sets import CASES
from tests.data.drawn_data import surveyed
from thriftseg.data.checking.check import check
from thriftseg.data.images import read_image
from thriftseg.settings.parsing import data_settings


def checked(root, capsys, *settings):
    code = check(root, data_settings(root, list(settings)), as_json=True, sheet=None)
    report = json.loads(capsys.readouterr().out)
    assert sum(report["files"].values()) == sum(path.is_file() for path in root.rglob("*"))
    return code, report


@pytest.mark.parametrize("case", CASES)
def test_each_is_read_right_or_refused_with_its_cure(tmp_path, capsys, case):
    right = CASES[case](tmp_path)
    code, report = checked(tmp_path, capsys)
    if "refusal" in right:
        message = report["problems"][0]["message"]
        assert code == 1 and re.search(right["refusal"], message)
        pasted = checked(tmp_path, capsys, *shlex.split(message.splitlines()[1])[1::2])
        code, report = checked(tmp_path, capsys, f"data.exclude={json.dumps(right['exclude'])}")
        assert (pasted[0], pasted[1]["classes"], pasted[1]["unlabelled"]) == (0, report["classes"], 0)
    assert (code, report["labelled"], report["unlabelled"]) == (0, right["labelled"], right["unlabelled"])
    by_name = not next(iter(right["pixels"])).isdigit()
    pixels = {label["name"] if by_name else str(n): label["pixels"] for n, label in enumerate(report["classes"])}
    assert pixels == pytest.approx(right["pixels"], rel=right.get("tolerance", 0))
    assert report["splits"] == right.get("splits", report["splits"])
    assert right.get("note", "") in " ".join(report["notes"])
    assert report["files"]["unused"] == len(report["left_out"]) == 12 * ("refusal" in right)
    if levels := right.get("image_levels"):
        found = surveyed(tmp_path)
        assert len(np.unique(read_image(found.items[0].sample.image, found.value_ranges))) >= levels
    if patterns := report["patterns"]:  # as `init` writes them
        written = [f"data.{name}={json.dumps(texts)}" for name, texts in patterns.items()]
        again = checked(tmp_path, capsys, *written)[1]
        assert (again["classes"], again["unlabelled"]) == (report["classes"], report["unlabelled"])
