"""The shipped model, through the predictor."""

import numpy as np
import pytest

from model.features import audience
from model.features.saliency import Saliency
from model.predictor import Predictor, Query
from model.runner import Runner
from model.sphere import tile_index, wrap
from model.tiles.tiling import KINDS, TilingKey, build_tiling

TILINGS = {kind: build_tiling(TilingKey(kind)) for kind in KINDS}


@pytest.fixture(scope="module")
def predictor():
    return Predictor(Runner(device="cpu"))


def head(yaw=0.0, pitch=0.0, speed=0.0):
    ago = np.linspace(1, 0, 31)
    return np.stack([yaw - speed * ago, pitch + 0 * ago, 0 * ago], axis=1).astype(np.float32)


def wandering():
    """A perfectly steady turn would be taken for a view that turns by itself."""
    sway = np.sin(np.linspace(1, 0, 31)[:, None] * (5, 3, 0))
    return head(speed=10) + sway.astype(np.float32)


def crowd(yaw, seconds, viewers=20):
    spot = audience.quantise(np.array(float(yaw)), np.array(0.0))
    return {s: (audience.look_maps(spot).astype(audience.SUM) * viewers).tobytes() for s in seconds}


def ask(predictor, trajectory, kind="center", **query):
    (answers,) = predictor.predict(trajectory[None], [Query(TILINGS[kind], **query)])
    return answers.tiles_QWT[0], answers.direction_QW2[0], answers.used_Q2[0].tolist()


def near(tiles, yaw):
    """The mass within two columns of a yaw."""
    column = int((yaw + 180) / 22.5)
    return tiles.reshape(9, 16).take(range(column - 2, column + 3), axis=1, mode="wrap").sum()


@pytest.mark.parametrize(("yaw", "pitch"), [(31, 0), (-170, 25), (179, -40), (100, 80)])
def test_now_is_where_the_head_is(predictor, yaw, pitch):
    (tiles,), (direction,), _ = ask(predictor, head(yaw, pitch), windows=[(0, 0)])
    assert tiles.argmax() == tile_index(np.array(yaw), np.array(pitch), 16, 9)
    np.testing.assert_allclose(direction, (yaw, pitch), atol=1)


@pytest.mark.parametrize("yaw", [0, 175, -175])
@pytest.mark.parametrize("speed", [-60, 60])
def test_a_turn_carries_on_across_the_seam(predictor, yaw, speed):
    _, (direction,), _ = ask(predictor, head(yaw, speed=speed), windows=[(0.3, 0.3)])
    assert 0.15 < wrap(direction[0] - yaw) / speed < 0.4
    assert -180 <= direction[0] < 180


@pytest.mark.parametrize("kind", ["share", "center"])
def test_shares_and_centres_sum_to_one_at_any_distance(predictor, kind):
    windows = [(-5, -4), (0, 0.1), (4, 7), (0, 30), (1e6, 1e6)]
    video = Saliency(audience=crowd(90, range(8)))
    tiles, _, _ = ask(predictor, head(50, 70, 100), kind, windows=windows, video=video)
    np.testing.assert_allclose(tiles.sum(axis=1), 1, atol=1e-4)


def test_no_answer_depends_on_its_batch(predictor):
    video = Saliency(audience=crowd(-90, range(30)))
    queries = [
        Query(TILINGS["visible"]),
        Query(TILINGS["center"], 3.3, 2.0, [(4, 5), (25, 26)], video),
        Query(TILINGS["visible"], 7.0, video=video),
        Query(TILINGS["center"], 1.0, 0.0, [(1, 1), (2, 3)]),
        Query(TILINGS["share"], 0.0, 1.0, [(0, 9)], video),
    ]
    heads = np.stack([head(70 * i - 170, 9 * i, 20 * i) for i in range(5)])
    groups = predictor.predict(heads, queries)
    assert sorted(i for answers in groups for i in answers.queries) == [0, 1, 2, 3, 4]
    for answers in groups:
        for row, i in enumerate(answers.queries):
            (alone,) = predictor.predict(heads[i : i + 1], queries[i : i + 1])
            np.testing.assert_allclose(answers.tiles_QWT[row], alone.tiles_QWT[0], atol=1e-4)
            np.testing.assert_array_equal(answers.used_Q2[row], alone.used_Q2[0])


def test_speed_and_pause_turn_media_time_into_the_heads(predictor):
    usual = ask(predictor, head(speed=40), position=10, windows=[(11, 12)])[0]
    double = ask(predictor, head(speed=40), position=10, rate=2, windows=[(12, 14)])[0]
    paused = ask(predictor, head(speed=40), position=10, rate=0, windows=[(11, 12)])[0]
    np.testing.assert_allclose(double, usual, atol=1e-5)
    np.testing.assert_array_equal(paused, usual)


@pytest.mark.parametrize(
    ("trajectory", "turned_at"),
    [(wandering(), 0), (head(), 12), (head(), 0)],
    ids=["a head that wanders", "a crowd about to turn", "a head that has ignored the crowd"],
)
def test_the_audience_draws_later_seconds_toward_it(predictor, trajectory, turned_at):
    video = Saliency(audience=crowd(0, range(turned_at)) | crowd(100, range(turned_at, 20)))
    alone, _, _ = ask(predictor, trajectory, position=10)
    drawn, _, used = ask(predictor, trajectory, position=10, video=video)
    assert used == [False, True]
    assert near(drawn[4], 100) > 1.5 * near(alone[4], 100)


def test_two_viewers_are_no_audience(predictor):
    video = Saliency(audience=crowd(100, range(20), 2))
    tiles, _, used = ask(predictor, head(), position=10, video=video)
    np.testing.assert_array_equal(tiles, ask(predictor, head(), position=10)[0])
    assert used == [False, False]


def test_a_live_audience_that_is_behind_the_viewer_still_helps(predictor):
    now = 1_800_000_000
    asked = {"position": now + 0.3, "windows": [(now + 4, now + 5), (now + 10, now + 11)]}
    video = Saliency(audience=crowd(100, range(now - 20, now - 1)))
    alone, drawn = (ask(predictor, wandering(), **asked, **v)[0] for v in ({}, {"video": video}))
    assert all(
        near(with_it, 100) > 1.3 * near(without, 100)
        for without, with_it in zip(alone, drawn, strict=True)
    )


def test_far_windows_are_the_prior_whatever_the_head_does(predictor):
    far = {"windows": [(600, 601)]}
    left, right = (ask(predictor, head(yaw), **far)[0][0] for yaw in (-120, 120))
    np.testing.assert_allclose(left, right, atol=1e-6)
    np.testing.assert_allclose(left, predictor.runner.info.general_prior, atol=1e-6)

    tiles, direction, used = ask(
        predictor, head(), video=Saliency(audience=crowd(100, [600, 601])), **far
    )
    assert near(tiles[0], 100) > 0.8 and abs(direction[0, 0] - 100) < 10 and used == [False, True]

    spot = (np.arange(144) % 16 == 12).astype(np.uint8).tobytes()
    tiles, _, used = ask(predictor, head(), video=Saliency(content={600: spot, 601: spot}), **far)
    assert near(tiles[0], 100) > 1.2 * near(left, 100) and used == [True, False]


def test_a_constant_content_map_changes_nothing(predictor):
    video = Saliency(content=dict.fromkeys(range(20), bytes([200]) * 144))
    flat, none = (
        ask(predictor, head(30), position=5, **more)[0] for more in ({"video": video}, {})
    )
    np.testing.assert_allclose(flat, none, atol=1e-5)


@pytest.mark.parametrize("column", [0, 3, 12])
def test_a_bright_spot_in_the_content_barely_draws_the_next_seconds(predictor, column):
    spot = np.zeros((9, 16), np.uint8)
    spot[3:6, column] = 255
    video = Saliency(content=dict.fromkeys(range(20), spot.tobytes()))
    lit, none = (ask(predictor, head(), position=5, **more)[0] for more in ({"video": video}, {}))
    yaw = column * 22.5 - 170
    assert all(near(a, yaw) < near(b, yaw) + 0.02 for a, b in zip(lit, none, strict=True))
