import os
import signal
from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.toy_task import Numbers, ToyTask, schedule
from thriftseg.errors import ThriftsegError
from thriftseg.tracking.event_log import EventLog
from thriftseg.training.batches import training_keys, validation_keys
from thriftseg.training.checkpoints import UNFINISHED_KEPT, Checkpoints, resumable
from thriftseg.training.loop import Trainer
from thriftseg.training.optimisers import build_optimiser, rate_factor
from thriftseg.training.ranks import Ranks

CPU = torch.device("cpu")


def fit(task=None, checkpoints=None, seed=0, **changes):
    task = task or ToyTask()
    history = Trainer(task, schedule(**changes), seed, Ranks(CPU)).fit("toy", EventLog(), checkpoints)
    return history, {name: tensor.tolist() for name, tensor in task.state_dict().items()}


def acting_at(number, action):
    task = ToyTask()
    task.after_step = lambda step: step.number == number and action(task)
    return task


def crash(task):
    raise SystemExit


@pytest.fixture
def checkpoints(tmp_path, monkeypatch):
    monkeypatch.setenv("THRIFTSEG_CHECKPOINT_SECONDS", "0")
    return Checkpoints(tmp_path)


def test_training_learns_and_ends_with_the_best_checkpoint():
    task = ToyTask()
    merits = iter([1, 3, 2])
    task.score = lambda metrics, known={}: known.get(metrics["loss"]) or known.setdefault(metrics["loss"], next(merits))
    trainer = Trainer(task, schedule(), 0, Ranks(CPU))
    history = trainer.fit("toy", EventLog(), None)
    losses = dict(history.curves["val/loss"])
    assert (list(losses), history.best_step) == ([8, 16, 24], 16)
    assert losses[24] < losses[8]
    assert trainer.evaluate(trainer.held_out(task.validation_samples))["loss"] == losses[16]


def test_cudnn_tunes_itself_for_training_steps_alone():
    task, seen = ToyTask(), set()
    task.register_forward_hook(lambda *_: seen.add((task.training, torch.backends.cudnn.benchmark)))
    fit(task)
    assert seen == {(True, True), (False, False)}


@pytest.mark.parametrize("optimiser", ["adamw", "sgd", "lars"])
@pytest.mark.parametrize("killed_at", [1, 8, 13])
def test_a_resumed_training_equals_an_unbroken_one(checkpoints, optimiser, killed_at, capsys):
    with pytest.raises(SystemExit):
        fit(acting_at(killed_at, crash), checkpoints, optimiser=optimiser)
    assert fit(None, checkpoints, optimiser=optimiser) == fit(optimiser=optimiser)
    assert f"resuming at step {killed_at} " in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_stops(tmp_path, number):
    with pytest.raises(KeyboardInterrupt):
        fit(acting_at(6, lambda task: os.kill(os.getpid(), number)), Checkpoints(tmp_path))
    assert Checkpoints(tmp_path).load()["position"]["step"] == 7


@pytest.mark.parametrize(
    "damage", [lambda content: content[:-100], lambda content: content[:4000] + b"\xff" * 999 + content[4999:]]
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(checkpoints, tmp_path, damage):
    with pytest.raises(SystemExit):
        fit(acting_at(9, crash), checkpoints)
    latest = tmp_path / "latest.pt"
    latest.write_bytes(damage(latest.read_bytes()))
    assert checkpoints.load()["position"]["step"] == 8
    assert fit(None, checkpoints) == fit()


@pytest.mark.parametrize("where", ["torch.load", "pathlib.Path.read_bytes"])
@pytest.mark.parametrize("error", [OSError(24, "Too many open files"), RuntimeError("can't allocate"), MemoryError()])
def test_a_passing_failure_to_load_keeps_both_checkpoints(checkpoints, tmp_path, where, error):
    with pytest.raises(SystemExit):
        fit(acting_at(9, crash), checkpoints)
    with patch(where, side_effect=error), pytest.raises(ThriftsegError, match=r"latest\.pt.*kept"):
        checkpoints.load()
    assert checkpoints.load()["position"]["step"] == 9 and (tmp_path / "previous.pt").exists()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")  # noqa: PTH110
def test_a_full_disk_keeps_the_last_checkpoint(checkpoints, tmp_path):
    with pytest.raises(ThriftsegError, match=r"No space left.*intact"):
        fit(acting_at(5, lambda task: (tmp_path / "latest.pt.partial").symlink_to("/dev/full")), checkpoints)
    assert checkpoints.load()["position"]["step"] == 5


def test_divergence_is_an_error_and_is_never_saved(checkpoints):
    with pytest.raises(ThriftsegError, match=r"diverged.*learning_rate"):
        fit(acting_at(5, lambda task: task.network[0].weight.data.fill_(torch.nan)), checkpoints)
    assert all(tensor.isfinite().all() for tensor in checkpoints.load()["task"].values())


def test_running_out_of_memory_names_the_batch_size():
    with pytest.raises(ThriftsegError, match=r"out of memory.*batch_size"):
        fit(acting_at(2, lambda task: torch.empty(2**60)))


def test_one_seed_gives_one_result_whatever_the_number_of_workers(monkeypatch):
    alone = fit()
    monkeypatch.setenv("THRIFTSEG_WORKERS", "2")
    assert fit() == alone != fit(seed=1)


@pytest.mark.parametrize(("train", "val"), [(1, 1), (3, 6), (6, 11)])
def test_splits_smaller_than_a_batch_or_with_one_left_over(train, val):
    history, _ = fit(ToyTask(train, val))
    assert history.curves["val/number"][0][1] == pytest.approx((val - 1) / 2)


@given(st.integers(1, 40), st.integers(2, 9), st.integers(1, 4), st.integers(0, 12))
def test_ranks_share_the_same_global_batches_and_no_crop_repeats(samples, batch_size, count, first_step):
    plan = schedule(batch_size=batch_size, epochs=None, steps=13)
    whole = list(training_keys(samples, plan, 7, Ranks(CPU), 0))
    parts = [training_keys(samples, plan, 7, Ranks(CPU, rank, count), first_step) for rank in range(count)]
    joined = [sorted(key for part in step for key in part) for step in zip(*parts, strict=True)]
    assert joined == [sorted(batch) for batch in whole[first_step:]]
    assert len({seed for batch in whole for _, seed in batch}) == 13 * batch_size


@given(st.integers(1, 40), st.integers(1, 9), st.integers(1, 5))
def test_validation_drops_and_doubles_no_sample(samples, batch_size, count):
    batches = [
        batch for rank in range(count) for batch in validation_keys(samples, batch_size, Ranks(CPU, rank, count))
    ]
    assert sorted(number for batch in batches for number, _ in batch) == list(range(len(Numbers(samples))))


def test_rates_warm_up_and_decay_as_published():
    cosine, poly = schedule(warmup=0.1), schedule(warmup=0, decay="poly", final_rate=0)
    assert [rate_factor(cosine, step, 100) for step in (0, 9, 55, 100)] == pytest.approx([0.1, 1, 0.505, 0.01])
    assert rate_factor(poly, 50, 100) == pytest.approx(0.5**1.2)


def test_lars_follows_its_formula():
    published = {"learning_rate": 0.1, "batch_size": 512, "weight_decay": 0.1}
    torch.manual_seed(0)
    matrix, vector = parameters = [torch.nn.Parameter(torch.randn(shape)) for shape in ((3, 4), (3,))]
    optimiser = build_optimiser([{"params": iter(parameters)}], schedule(optimiser="lars", **published))
    expected, velocities = [parameter.detach().clone() for parameter in parameters], [0, 0]
    for _ in range(3):
        matrix.grad, vector.grad = torch.randn(3, 4), torch.randn(3)
        decayed = matrix.grad + 0.1 * expected[0]
        trust = 0.001 * expected[0].norm() / (matrix.grad.norm() + 0.1 * expected[0].norm())
        updates = [trust * decayed, vector.grad.clone()]
        velocities = [0.9 * velocity + update for velocity, update in zip(velocities, updates, strict=True)]
        expected = [expected[0] - 0.2 * velocities[0], expected[1] - 0.0048 * velocities[1]]
        optimiser.step()
    torch.testing.assert_close([parameter.data for parameter in parameters], expected, atol=1e-6, rtol=0)


def test_resume_state_belongs_to_one_fingerprint_and_does_not_pile_up(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    for number in range(6):
        with pytest.raises(SystemExit), resumable("stage", f"settings{number}") as checkpoints:
            assert checkpoints.load() is None
            checkpoints.save({"number": number})
            raise SystemExit
    assert len(list(tmp_path.rglob("*.pt"))) == UNFINISHED_KEPT
    with resumable("stage", "settings5") as checkpoints:
        assert checkpoints.load() == {"number": 5}
    assert len(list(tmp_path.rglob("*.pt"))) == UNFINISHED_KEPT - 1
