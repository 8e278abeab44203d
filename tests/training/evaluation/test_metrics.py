"""Each metric, on a case worked out on paper. Tiles are 22.5° wide and 20° high."""

import numpy as np
import pytest
from pytest import approx

from model.formats.trace import Trace, Video
from training.evaluation.calibration import bin_sums, expected_error, reliability
from training.evaluation.correlation import viewer_correlation
from training.evaluation.forecasts import still
from training.evaluation.grid import manhattan
from training.evaluation.metrics import Truth, missed, score, true_visible
from training.evaluation.protocol import FOV_DEG, GRID, NEAR_S, Case, cases
from training.evaluation.screen import evenly, on_screen, screen_share
from training.evaluation.streaming.qoe import allocate, quality


def tile(row, column):
    return row * 16 + column


@pytest.fixture
def tile_a_second(turning):
    """At second 1 it is just past the middle of tile (4, 8), which it leaves after 14 frames."""
    trace = turning(yaw=-11.15, speed=22.5)
    return Case(Video("lab", "film", [trace]), trace, np.array([1]))


def test_still_against_a_steady_turn(tile_a_second):
    scores = score(still(tile_a_second), Truth.of(tile_a_second))
    assert scores["accuracy"] == approx([14 / 30])
    assert scores["manhattan"] == approx([16 / 30])
    assert scores["degrees"][0] == approx([22.5, 67.5, 112.5])
    # A screen shows 5×5 tiles. One column on, 20 are shared of 30.
    assert scores["overlap"] == approx([(14 + 16 * 20 / 30) / 30])
    assert "log_likelihood" not in scores


@pytest.mark.parametrize(("second", "counted"), [(0.25, 0.25), (0, 1e-6)])
def test_likelihood_is_of_the_true_tile(tile_a_second, second, counted):
    centre = np.zeros((1, 30, 144))
    centre[..., [tile(4, 8), tile(4, 9), 0]] = 0.5, second, 0.5 - second
    forecast = still(tile_a_second)._replace(centre_NFT=centre, visible_N5T=np.zeros((1, 5, 144)))
    expected = (14 * np.log(0.5) + 16 * np.log(counted)) / 30
    assert score(forecast, Truth.of(tile_a_second))["log_likelihood"] == approx([expected])


def test_manhattan_wraps_at_the_seam_but_not_at_the_poles():
    assert manhattan(np.array(tile(0, 0)), np.array([tile(0, 15), tile(8, 14)])).tolist() == [1, 10]


def test_missed_is_the_screen_outside_the_first_48_tiles():
    share = np.zeros(144)
    share[[0, 47, 48, 143]] = 0.4, 0.3, 0.2, 0.1
    assert missed(-np.arange(144.0), share) == approx(30)


def test_a_sliver_of_a_tile_counts_as_on_screen():
    # The right edge, at 50° from the centre, is a tenth of a degree either side of yaw 45.
    shows = on_screen(np.array([-5.1, -4.9]), np.zeros(2), GRID, FOV_DEG)
    assert shows[:, tile(4, 10)].tolist() == [False, True]


def test_on_screen_agrees_with_far_denser_rays():
    rng = np.random.default_rng(0)
    yaw, pitch = rng.uniform(-180, 180, 60), rng.uniform(-90, 90, 60)
    dense = np.reshape(np.meshgrid(*[np.linspace(-1, 1, 257)] * 2), (2, -1))
    expected = screen_share(yaw, pitch, GRID, FOV_DEG, dense) > 0
    assert (on_screen(yaw, pitch, GRID, FOV_DEG) != expected).mean() < 0.001


def test_a_screen_on_a_tile_edge_lies_half_on_each_side():
    share = screen_share(np.zeros(1), np.zeros(1), GRID, FOV_DEG, evenly(12)).reshape(9, 16)
    assert (share[:, :8].sum(), share.sum()) == approx((0.5, 1))


def test_a_tile_is_visible_for_the_part_of_a_second_that_it_shows(tile_a_second):
    # The right edge starts at 61.35° and meets column 11, at 67.5°, after 0.27 s.
    assert true_visible(tile_a_second, NEAR_S)[0, :, tile(4, 11)] == approx([0.8, 1, 1, 1, 1])


def test_calibration_weighs_each_bin_by_its_tiles():
    chance = np.array([[[0.35, 0.35, 0.35, 1.0], [0.5, 0.5, 0.0, 0.0]]])
    seen = np.array([[[1.0, 1.0, 0.0, 0.8], [1.0, 0.0, 0.0, 0.0]]])
    bins = bin_sums(chance, seen)
    assert expected_error(bins) == approx([(0.95 + 0.2) / 4, 0])
    assert reliability(bins)[0] == [
        {"tiles": 3, "chance": 0.35, "seen": 0.6667},
        {"tiles": 1, "chance": 1.0, "seen": 0.8},
    ]


def test_bitrate_is_a_pyramid_on_the_predicted_tile():
    (bitrate,) = allocate(np.array([[tile(4, 0)]]))
    # Tiles lie 4 columns and 20/9 rows away on average, and each step costs 1/12.5.
    mean = 2 - (4 + 20 / 9) / 12.5
    assert bitrate[[tile(4, 0), tile(4, 15), tile(0, 8)]] * mean == approx([2, 1.92, 1.04])


def test_qoe_of_two_chunks():
    bitrate = np.ones((2, 144))
    bitrate[:, tile(4, 15)] = 16
    # Across the seam, the first frame's 15 tiles hold the rich one: mean 2, variance 14.
    scores = quality(bitrate, np.array([[tile(4, 1), tile(4, 8)], [tile(0, 8), tile(0, 8)]]))
    assert scores["q1"] == approx([(2 + 1) / 2, (1 + 1) / 1])
    assert scores["q2"] == approx([14**0.5 / 2, 0], abs=1e-6)
    assert scores["q3"] == approx([0.5 / 2, 0])
    assert scores["q4"] == approx([0, 0.5])
    assert scores["qoe"] == approx([1.25 - 14**0.5 / 2, 1.5])


def test_correlation_averages_the_pairs_that_move(turning):
    first = turning("a", speed=20)
    opposite = Trace("c", first.t, first.yaw_deg + 180, first.pitch_deg)
    traces = [first, turning("b", speed=20, seconds=8), opposite, turning("d", yaw=33)]
    assert viewer_correlation(list(cases([Video("lab", "film", traces)]))) == -0.3333
    assert viewer_correlation(list(cases([Video("lab", "film", [first])]))) is None
