import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from thriftseg.pipeline.ahead import SLACK, deal
from thriftseg.pipeline.placement import Machine, TooLarge, place_all
from thriftseg.project.fitting import fitted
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


@given(st.lists(st.floats(1, 10), min_size=1, max_size=20), st.integers(1, 8))
def test_dealing_gives_nothing_twice_and_keeps_nobody_waiting(lengths, ranks):
    lengths = {str(number): length for number, length in enumerate(lengths)}
    hands = deal("0", lengths, ranks)
    dealt = [name for hand in hands for name in hand]
    assert len(hands) == ranks and hands[0] == ["0"] and len(set(dealt)) == len(dealt)
    assert all(sum(lengths[name] for name in hand) <= SLACK * lengths["0"] for hand in hands)
    if not all(hands):
        assert all(lengths[name] > SLACK * lengths["0"] for name in lengths.keys() - dealt)
