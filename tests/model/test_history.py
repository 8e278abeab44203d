import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.features import history


def resample(t, yaw, pitch=0.0, now=None):
    t = np.asarray(t, float)
    poses = history.pack(t, np.asarray(yaw, float), np.broadcast_to(pitch, t.shape))
    now = np.array([t.max() if now is None else now])
    trajectory, length = history.resample(poses, np.array([0, len(t)]), now, 31)
    return trajectory[0], length[0]


@given(
    st.sampled_from([5, 24, 30, 72, 120]),
    st.floats(-1e9, 2e9),
    st.floats(-1000, 1000),
    st.floats(-700, 700),
)
def test_a_steady_turn_is_the_same_at_any_rate_origin_and_yaw(rate, origin, yaw, speed):
    ago = np.arange(2 * rate)[::-1] / rate
    trajectory, length = resample(origin - ago, yaw - speed * ago, 20.0)
    assert length == pytest.approx(1)
    assert -180 <= trajectory[-1, 0] <= 180
    assert abs((trajectory[-1, 0] - yaw + 180) % 360 - 180) < 0.01
    np.testing.assert_allclose(np.diff(trajectory[:, 0]), speed / 30, atol=0.02)
    np.testing.assert_allclose(trajectory[:, 1], 20, atol=0.01)


@given(st.integers(0, 2**32))
def test_order_and_repeats_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    t, yaw = np.sort(rng.uniform(0, 1.2, 40)), rng.normal(0, 20, 40).cumsum()
    mixed = rng.permutation(np.append(np.arange(40), rng.integers(40, size=20)))
    np.testing.assert_array_equal(resample(t, yaw)[0], resample(t[mixed], yaw[mixed])[0])


@given(st.sampled_from([5, 30, 60]), st.floats(0.4, 30), st.floats(0, 4), st.floats(0.2, 1))
def test_a_late_post_costs_the_next_one_no_history(rate, late_s, long_s, next_s):
    def ticks(first_s, last_s):
        return np.arange(round(first_s * rate), round(last_s * rate) + 1) / rate

    before, late = ticks(47, 50), ticks(50 - late_s - long_s, 50 - late_s)
    after = ticks(50 + 1 / rate, 50 + next_s)
    on_time, mixed = np.concatenate([before, after]), np.concatenate([before, late, after])
    np.testing.assert_array_equal(resample(mixed, 9 * mixed)[0], resample(on_time, 9 * on_time)[0])


@pytest.mark.parametrize("now", [7.5, 9, 10, 10.5])
def test_a_clock_that_runs_over_the_same_times_again_has_only_its_own_poses(now):
    first, again = np.arange(180, 301) / 30, np.arange(210, now * 30 + 1) / 30 + 0.017
    yaw = np.repeat([0, 10], [len(first), len(again)])
    trajectory, _ = resample(np.append(first, again), yaw, now=again[-1])
    np.testing.assert_allclose(trajectory[:, 0], 10, atol=0.01)


def test_one_pose_is_a_head_at_rest_with_no_history():
    trajectory, length = resample([7.0], [45.0], -10.0)
    np.testing.assert_allclose(trajectory, np.tile([45, -10, 1], (31, 1)), atol=0.01)
    assert length == 0


def test_poses_after_now_are_not_seen():
    t = np.arange(60) / 30
    seen = resample(t, np.where(t > 1, 90, 0), now=1.0)[0]
    np.testing.assert_array_equal(seen[:, 0], 0)


def test_a_gap_is_marked_where_it_is():
    t = np.arange(-3, 31) / 30
    t = t[(t < 0.31) | (t > 0.69)]
    gap = resample(t, t * 0)[0][:, 2]
    np.testing.assert_array_equal(np.flatnonzero(gap), np.arange(10, 22))


@given(st.integers(0, 2**32))
def test_histories_of_a_batch_do_not_touch(seed):
    rng = np.random.default_rng(seed)
    ts = [np.sort(rng.uniform(0, 2, rng.integers(1, 50))) + rng.uniform(-5, 5) for _ in range(6)]
    yaws = [rng.uniform(-180, 180) + rng.normal(0, 9, len(t)).cumsum() for t in ts]
    poses = history.pack(np.concatenate(ts), np.concatenate(yaws), np.concatenate(yaws) * 0)
    owner = np.arange(6).repeat([len(t) for t in ts])
    together, _ = history.resample(
        poses, history.starts(owner, len(ts)), np.array([t[-1] for t in ts]), 31
    )
    alone = [resample(t, yaw)[0] for t, yaw in zip(ts, yaws, strict=True)]
    np.testing.assert_allclose(together, alone, atol=1e-3)


@given(
    st.sampled_from([10, 30, 72, 120]),
    st.floats(-180, 180),
    st.floats(-40, 40),
    st.sampled_from([-180, -90, -45, 45, 90]),
    st.floats(0, 0.7),
)
def test_a_jump_that_no_neck_can_make_starts_a_new_history(rate, yaw, speed, jump, ago_s):
    t = np.arange(-rate - 2, 1) / rate
    after = t >= -ago_s
    path = yaw + speed * t + jump * after
    (trajectory, length), (fresh, fresh_length) = resample(t, path), resample(t[after], path[after])
    np.testing.assert_allclose(trajectory, fresh, atol=0.01)
    assert length == pytest.approx(fresh_length)


@pytest.mark.parametrize("tracker_hz", [10, 30, 90])
@pytest.mark.parametrize("pitch", [0, 85])
def test_a_violent_turn_is_no_jump_even_from_a_tracker_that_repeats_poses(tracker_hz, pitch):
    t = np.arange(-70, 1) / 60
    # Half a turn in 0.7 s, from rest to rest.
    progress = np.clip((np.floor(t * tracker_hz) / tracker_hz + 0.8) / 0.7, 0, 1)
    assert resample(t, 90 - 90 * np.cos(np.pi * progress), pitch)[1] == 1


def test_looking_over_the_pole_is_no_jump():
    t = np.arange(-35, 1) / 30
    assert resample(t, np.where(t < -0.5, 0, 180), 90 - 20 * np.abs(t + 0.51))[1] == 1
