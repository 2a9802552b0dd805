import itertools
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from thriftseg.pipeline import cores
from thriftseg.pipeline.ahead import no_longer_than
from thriftseg.pipeline.placement import Machine, TooLarge, place_all
from thriftseg.project.fitting import fitted
from thriftseg.runtime.host import usable_memory
from thriftseg.studies.params import STUDIES, settings_from

VOC = 1358, 21243, 21


def machine(gpus, gigabytes):
    return Machine(ranks=gpus, memory=gigabytes * 10**9, half=True)


@pytest.mark.parametrize("profile", ["demo", "quick", "paper"])
@pytest.mark.parametrize("study", STUDIES)
def test_every_profile_is_placed_on_every_common_machine(study, profile):
    plans, refused = settings_from({"study": study, "profile": profile}).stages(), set()
    for gpus, gigabytes in itertools.product((1, 2, 4, 8), (8, 16, 80)):
        try:
            placements = place_all(plans, machine(gpus, gigabytes), *VOC)
        except TooLarge as error:
            assert "Nothing has been trained yet" in str(error)
            refused.add((gpus, gigabytes))
            continue
        assert placements
        for stage, placed in placements.items():
            assert placed.slices <= gpus and 2 * placed.slices <= plans[stage].recipe.batch_size
    assert refused <= ({(1, 8), (2, 8)} if profile == "paper" else set())


def test_only_long_trainings_or_those_that_fit_no_gpu_are_sliced():
    plans = settings_from({"study": "pretraining", "profile": "paper"}).stages()
    roomy, tight = (place_all(plans, machine(4, gigabytes), *VOC) for gigabytes in (80, 6))
    assert (roomy["pretrain@cc"].slices, roomy["finetune@cc-0"].slices, tight["finetune@cc-0"].slices) == (4, 0, 4)


@pytest.mark.parametrize("study", STUDIES)
def test_init_halves_only_the_batches_that_do_not_fit(study):
    start = {"study": study, "profile": "paper"}
    assert fitted(start, {}, machine(1, 80), 1358, 21243, 150) == start
    chosen = fitted(start, {}, machine(1, 6), 1358, 21243, 150)
    assert chosen != start
    assert place_all(settings_from(chosen).stages(), machine(1, 6), 1358, 21243, 150)


def test_init_refuses_rather_than_change_a_batch_that_was_asked_for():
    asked = {"pretrain": {"barlow": {"batch_size": 512}}}
    with pytest.raises(TooLarge, match=r"pretrain@barlow would need .* \(now 512\)"):
        fitted({"study": "pretraining", "profile": "paper"} | asked, asked, machine(1, 16), *VOC)


def test_a_stage_that_was_asked_for_alone_takes_along_only_what_ends_with_it():
    lengths = {"asked": 10, "long": 13, "alike": 12, "short": 1, "middling": 5}
    assert no_longer_than("asked", ["long", "short", "alike", "middling"], lengths, 2) == ["alike", "middling"]


@given(st.lists(st.floats(1, 1e6), min_size=1, max_size=30), st.integers(1, 64), st.floats(0.01, 2))
def test_trainings_side_by_side_fit_the_cores_and_the_memory(lengths, count, memory_share):
    plan, lengths = SimpleNamespace(kind="finetune", inputs=[]), dict(enumerate(lengths))
    threads = cores.share_out(dict.fromkeys(lengths, plan), lengths, count, lambda _: memory_share * usable_memory())
    threads = sorted(threads.values(), reverse=True)
    at_once = cores.side_by_side(threads, count)
    assert min(threads) >= 1 and sum(threads[:at_once]) <= count and at_once <= cores.MOST_PROCESSES
    assert at_once == 1 or at_once * memory_share <= 1
    assert len(threads) > 1 or threads == [count]
