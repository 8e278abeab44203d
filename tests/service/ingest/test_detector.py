import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.sphere import degrees_between, tile_centres, unit_vectors
from service.ingest.blur import blur
from service.ingest.detector import BUILT_IN

YAW, PITCH = tile_centres(BUILT_IN.columns, BUILT_IN.rows)
PIXELS = unit_vectors(YAW, PITCH[:, None])


def degrees_from(yaw, pitch):
    return degrees_between(PIXELS, unit_vectors(np.array(yaw), np.array(pitch)))


def detect(grey, before=None):
    frames = grey, grey if before is None else before
    return BUILT_IN.detect(*(np.repeat(frame[..., None], 3, axis=2) for frame in frames))


@given(st.integers(0, 2**32 - 1), st.integers(0, BUILT_IN.columns), st.booleans())
def test_turning_or_mirroring_the_frame_does_the_same_to_the_map(seed, shift, mirror):
    def move(image):
        return np.roll(image[:, ::-1] if mirror else image, shift, axis=1)

    frames = np.random.default_rng(seed).random((2, BUILT_IN.rows, BUILT_IN.columns, 3))
    assert np.allclose(
        BUILT_IN.detect(*map(move, frames)), move(BUILT_IN.detect(*frames)), atol=1e-9
    )


def test_a_faint_thing_that_moves_beats_a_bright_one_that_does_not_but_grain_does_not():
    def scene(yaw):
        return 0.3 + 0.6 * (degrees_from(-90, 0) < 6) + 0.15 * (degrees_from(yaw, 0) < 6)

    assert degrees_from(175, 0).flat[detect(scene(180), scene(170)).argmax()] < 8
    grain = np.random.default_rng(0).normal(0, 0.003, PIXELS.shape[:2])
    assert np.allclose(detect(scene(180), scene(180) + grain), detect(scene(180)), atol=0.06)


@given(st.floats(-180, 180), st.floats(-50, 50))
def test_an_object_is_the_peak_and_the_poles_stay_low(yaw, pitch):
    away = degrees_from(yaw, pitch)
    sky_to_ground = np.linspace(0.6, 0.2, BUILT_IN.rows)[:, None]
    saliency = detect(sky_to_ground + 0.4 * (away < 6))
    assert away.flat[saliency.argmax()] < 8
    assert saliency[[0, -1]].max() < 0.5 * saliency.max()


def test_a_tripod_stretched_over_the_nadir_loses_to_its_like_on_the_equator():
    saliency = detect(0.2 + 0.5 * ((degrees_from(0, -90) < 8) | (degrees_from(90, 0) < 8)))
    assert saliency[-1].max() < 0.5 * saliency.max()


@pytest.mark.parametrize("level", [0, 0.37, 1])
def test_a_blank_frame_gives_a_flat_map(level):
    assert np.allclose(detect(np.full(PIXELS.shape[:2], level)), 0.05**0.5)


@pytest.mark.parametrize(("yaw", "pitch"), [(0, 0), (180, 0), (30, 85), (0, -90)])
def test_blur_is_the_same_everywhere_on_the_sphere(yaw, pitch):
    # A Gaussian of 9° blurred by one of 12° is one of 15°.
    away = degrees_from(yaw, pitch)
    blurred = blur(np.exp(-0.5 * (away / 9) ** 2)[..., None], 12)[..., 0]
    assert np.allclose(blurred, (9 / 15) ** 2 * np.exp(-0.5 * (away / 15) ** 2), atol=0.005)
