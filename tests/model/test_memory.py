"""A session's memory depends on its poses, and on nothing else."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.features import history, memory
from model.formats.trace import Trace
from training.data.memories import Memories

KEPT = np.exp(-1 / np.array(memory.TIME_SCALES_S))  # of each mean, after a second


def remember(t, yaw, pitch=0.0, before=None):
    poses = history.pack(t, *np.broadcast_arrays(yaw, pitch, t)[:2])
    before = memory.blank(1) if before is None else before
    return memory.update(before, poses, np.array([0, len(t)]), t[-1:])


def wander(seed, start=0.0, seconds=20, rate=30):
    rng = np.random.default_rng(seed)
    t = start + (rng.uniform(0.5, 1.5, seconds * rate) / rate).cumsum()
    return t, rng.normal(0, 8, len(t)).cumsum(), 40 * np.sin(t + rng.random())


def test_a_steady_turn_gives_its_speed_and_a_rest_its_place():
    t = np.arange(-1, 301) / 30
    turning = remember(t, -30 * t + 170, 20.0)["means"][0]
    np.testing.assert_allclose(turning[:, 0], 1 - KEPT**10, rtol=1e-5)
    np.testing.assert_allclose(
        turning[:, -7:] / turning[:, :1], [[1, 1, 1, 1, 0, 0, -1]] * 4, atol=1e-3
    )
    resting = remember(t, 90.0)["means"][0]
    cosines, sines, stillness = [0, -1, 0, 1, 0, -1], [1, 0, -1, 0, 1, 0], [0, 0, 0, 0, 0, 1, 0]
    np.testing.assert_allclose(
        resting[2] / resting[2, 0], [1, *cosines, *sines, *stillness], atol=1e-5
    )


@given(st.integers(0, 2**32 - 1), st.sampled_from([0, -50.3, 1.7e9]), st.sampled_from([5, 30]))
def test_it_is_the_same_however_the_poses_are_split_and_repeated(seed, start, rate):
    t, yaw, pitch = wander(seed, start, rate=rate)
    rng, held, sent = np.random.default_rng(seed), None, 0
    for end in [*np.sort(rng.integers(1, len(t), rng.integers(1, 60))), len(t)]:
        # The store keeps a little over a second before the new poses.
        first = np.searchsorted(t, t[sent] - history.KEPT_S - 0.3)
        held, sent = remember(t[first:end], yaw[first:end], pitch[first:end], held), end - 1
        retry = slice(0, rng.integers(1, end + 1))
        assert remember(t[retry], yaw[retry], pitch[retry], held).tobytes() == held.tobytes()
    np.testing.assert_allclose(held["means"], remember(t, yaw, pitch)["means"], atol=1e-4)


def test_sessions_of_one_batch_do_not_touch():
    paths = [wander(seed, seconds=seconds) for seed, seconds in enumerate([3, 1, 9])]
    paths.insert(1, (np.array([2.0]), np.zeros(1), np.zeros(1)))
    poses = np.concatenate([history.pack(*path) for path in paths])
    owner = np.arange(4).repeat([len(t) for t, *_ in paths])
    together = memory.update(
        memory.blank(4), poses, history.starts(owner, 4), np.array([t[-1] for t, *_ in paths])
    )
    assert together.tobytes() == b"".join(remember(*path).tobytes() for path in paths)


def test_a_pause_adds_nothing_and_fades_nothing():
    t, yaw, pitch = wander(0)
    before = remember(t[t <= 10.1], yaw[t <= 10.1], pitch[t <= 10.1])
    after = remember(np.array([9.9, 1e9]), np.array([0.0, 90.0]), before=before)
    np.testing.assert_array_equal(after["means"], before["means"])


def test_mirroring_and_a_later_start_give_what_such_sessions_would_hold():
    t, yaw, pitch = wander(1)
    whole, early = (remember(t[t < end], yaw[t < end], pitch[t < end]) for end in (21, 8.5))
    np.testing.assert_allclose(
        memory.mirror(whole["means"]), remember(t, -yaw, pitch)["means"], atol=1e-5
    )
    late = memory.since(whole["means"], early["means"], whole["second"] - early["second"])
    np.testing.assert_allclose(
        late, remember(t[t > 7.9], yaw[t > 7.9], pitch[t > 7.9])["means"], atol=1e-5
    )


@pytest.mark.parametrize("rate", [2, 30])
def test_training_and_evaluation_get_each_moments_past_and_no_more(rate):
    paths = [wander(2, 3.4, 9, rate), wander(3, -1, 15, rate)]
    memories = Memories([Trace("a", *path) for path in paths])
    for index, (t, yaw, pitch) in enumerate(paths):
        for end in range(1, len(t) + 1, 1 + rate // 4):
            np.testing.assert_allclose(
                memories.at(np.array([index]), t[end - 1 : end]),
                remember(t[:end], yaw[:end], pitch[:end])["means"],
                atol=1e-5,
            )


@pytest.mark.parametrize("jump_s", [2.01, 2.1, 2.24])
def test_a_recentred_headset_is_not_remembered_as_a_turn(jump_s):
    t = np.arange(91) / 30
    poses = history.pack(t, np.where(t > jump_s, 90.0, 0), t * 0)
    means = memory.update(memory.blank(1), poses, np.array([0, len(t)]), t[-1:])["means"]
    assert means[0, :, 0].all() and not means[0, :, -1].any()
