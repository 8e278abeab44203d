import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model import sphere

yaws, pitches, rolls = st.floats(-1080, 1080), st.floats(-89, 89), st.floats(-180, 180)


def apart(a, b):
    return np.abs((a - b + 180) % 360 - 180)


def turn(axis, degrees):
    half = np.radians(degrees) / 2
    return np.append(np.array(axis) * np.sin(half), np.cos(half))


def times(a, b):
    vector = a[3] * b[:3] + b[3] * a[:3] + np.cross(a[:3], b[:3])
    return np.append(vector, a[3] * b[3] - a[:3] @ b[:3])


def rotate(q, vector):
    return times(times(q, np.append(vector, 0)), q * [-1, -1, -1, 1])[:3]


# Right, up and forward, as each engine documents them.
FRAMES = {
    "webxr": ([1, 0, 0], [0, 1, 0], [0, 0, -1]),
    "unity": ([1, 0, 0], [0, 1, 0], [0, 0, 1]),
    "unreal": ([0, 1, 0], [0, 0, 1], [1, 0, 0]),
}


@pytest.mark.parametrize("axes", FRAMES)
@given(yaws, pitches, rolls, st.sampled_from([1, -1, 0.95, -1.05]))
def test_any_engines_head_gives_its_yaw_and_pitch(axes, yaw, pitch, roll, scale):
    right, up, forward = FRAMES[axes]
    # A turn about a × b carries a toward b, whichever the hand.
    q = times(turn(np.cross(forward, right), yaw), turn(np.cross(forward, up), pitch))
    q = times(q, turn(forward, roll))
    assert rotate(q, forward) @ up == pytest.approx(np.sin(np.radians(pitch)), abs=1e-9)

    found_yaw, found_pitch = sphere.quaternion_angles(*sphere.to_webxr(q * scale, axes).T)
    assert apart(found_yaw, yaw) < 1e-6
    assert found_pitch == pytest.approx(pitch, abs=1e-6)


def test_the_documented_example_looks_thirty_degrees_right():
    yaw, pitch = sphere.quaternion_angles(*np.array([0, -0.259, 0, 0.966]).T)
    assert (yaw, pitch) == pytest.approx((30, 0), abs=0.05)


@given(yaws, st.sampled_from([-90.0, 90.0]))
def test_the_poles_are_finite_and_in_the_outer_rows(yaw, pitch):
    found = sphere.quaternion_angles(*sphere.angles_quaternion(np.array(yaw), np.array(pitch)).T)
    assert np.isfinite(found[0]) and found[1] == pytest.approx(pitch)
    assert sphere.tile_index(*found, 16, 9) // 16 == (0 if pitch > 0 else 8)


@given(yaws, pitches)
def test_angles_survive_a_quaternion(yaw, pitch):
    found = sphere.quaternion_angles(*sphere.angles_quaternion(np.array(yaw), np.array(pitch)).T)
    assert apart(found[0], yaw) < 1e-6 and found[1] == pytest.approx(pitch, abs=1e-6)


@given(st.integers(0, 2**32), st.floats(-60, 60))
def test_unwrapping_follows_any_number_of_turns(seed, drift):
    path = np.random.default_rng(seed).uniform(drift - 100, drift + 100, 200).cumsum()
    unwrapped = sphere.unwrap(sphere.wrap(path))
    np.testing.assert_allclose(unwrapped - unwrapped[0], path - path[0], atol=1e-6)


@pytest.mark.parametrize(
    ("yaw", "pitch", "column", "row"),
    [(0, 0, 8, 4), (-0.1, 9.9, 7, 4), (179.9, 10.1, 15, 3), (180, 0, 0, 4), (-180.1, -71, 15, 8)],
)
def test_tiles_run_from_the_top_left_and_meet_at_the_seam(yaw, pitch, column, row):
    assert sphere.tile_index(np.array(yaw), np.array(pitch), 16, 9) == row * 16 + column


def test_distance_goes_the_short_way():
    a = sphere.unit_vectors(np.array([179.0, 0.0]), np.array([0.0, 89.0]))
    b = sphere.unit_vectors(np.array([-179.0, 180.0]), np.array([0.0, 89.0]))
    np.testing.assert_allclose(sphere.degrees_between(a, b), [2, 2])
