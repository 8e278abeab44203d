"""What training is shown: the service's own features, and nothing of the viewer's future."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from model.cmmst.layers import CONTRACT, Dwell, Turn
from model.features import memory
from model.formats.trace import read_videos
from model.tiles import mixture
from tests.heads import write_heads
from training.data.mouse import with_a_mouse
from training.data.samples import Batch, Samples
from training.data.split import split
from training.fit.config import Config
from training.fit.losses import likelihood_loss

AHEAD = np.array([0.0, 0.5, 3.0])


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return read_videos([write_heads(tmp_path_factory.mktemp("heads") / "a.parquet", 6, 8, 12)])


def draw(videos, config=Config(), **options):  # noqa: B008
    return Samples(videos, {}, CONTRACT, config, **options).draw(
        np.random.default_rng(0), 2000, AHEAD
    )


def test_a_viewers_future_reaches_none_of_their_inputs(videos):
    video = videos[0]
    own, *others = video.traces
    changed = replace(own, yaw_deg=own.yaw_deg + 90 * (own.t > 8))
    before, after = (
        draw([replace(video, traces=[trace, *others])], viewers={own.viewer})
        for trace in (own, changed)
    )
    past = (before.truth_BS2[:, 0] == after.truth_BS2[:, 0]).all(axis=1)
    assert (before.truth_BS2[past, 2] != after.truth_BS2[past, 2]).any(axis=1).sum() > 200
    for index in range(5):
        np.testing.assert_array_equal(before.inputs[index][past], after.inputs[index][past])


def test_samples_cover_what_players_send(videos):
    trajectory, content, _, crowd, means = (batch := draw(videos)).inputs
    gap = trajectory[..., 2]
    kinds = {
        "dense": (gap == 0).all(axis=1),
        "one pose": (gap == 1).all(axis=1),
        "five a second": np.isclose(gap[:, 1:], 0.6).all(axis=1),
        "a gap": (gap[:, 1] == 0) & (gap.max(axis=1) == 1),
        "repeats": (gap[:, -1] == 0)
        & (np.diff(trajectory[:, -2:, :2], axis=1) == 0).all(axis=(1, 2)),
        "no audience": (crowd == 0).all(axis=(1, 2)),
        "three viewers": np.isclose(crowd[:, 1, 0], 3 / 7),
        "thousands": crowd[:, 1, 0] > 0.999,
        "no memory, far into the video": (means == 0).all(axis=(1, 2)) & (gap == 0).all(axis=1),
        "a long memory": means[:, 1, 0] > 0.8,
        "a mouse at rest": (gap == 0).all(axis=1) & (np.ptp(trajectory, axis=1) == 0).all(axis=1),
        "content": (content != 1).any(axis=(1, 2)),
    }
    assert {name for name, rows in kinds.items() if rows.sum() < 5} == set()
    miss = (trajectory[:, -1, :2] - batch.truth_BS2[:, 0] + 180) % 360 - 180
    assert np.median(np.abs(miss)) < 0.01 and np.percentile(np.abs(miss), 99) < 10


def test_a_viewers_own_looks_are_in_the_map_only_for_seconds_already_played(videos):
    # Two others are too few for a map, so a fresh one shows that the viewer was counted.
    video = replace(videos[0], traces=videos[0].traces[:3])
    crowd = draw([video]).inputs[3]
    fresh = np.isclose(crowd[..., 0], 3 / 7) & (np.abs(crowd[..., 1]) <= 0.5)
    assert fresh[:, 0].sum() > 50 and not fresh[:, 1:].any()


def test_a_smoothed_set_teaches_nothing_of_the_first_second(videos):
    plain, smoothed = draw(videos), draw(videos, Config(smoothed_sets=("a",)))
    assert plain.known_BS[:, :2].all() and not smoothed.known_BS[:, :2].any()
    np.testing.assert_array_equal(plain.known_BS[:, 2], smoothed.known_BS[:, 2])


def test_a_mouse_drags_after_its_viewer_and_then_rests_or_turns_steadily(videos):
    rng, kinds = np.random.default_rng(0), set()
    for head in (trace for video in videos for trace in video.traces):
        mouse = with_a_mouse(rng, head)
        np.testing.assert_allclose(mouse.t, head.t)
        speed = np.diff(mouse.yaw_deg) * 30
        steady = np.abs(np.diff(speed)) < 1e-6
        assert steady.any() and np.abs(speed).max() < 1000
        kinds |= {"rest" if each == 0 else "turn" for each in speed[1:][steady]}
        kinds |= {"drag"} if np.abs(speed).max() > 50 else set()
    assert kinds == {"rest", "turn", "drag"}


def test_mirrored_samples_mirror_their_memory(videos):
    turning = [replace(trace, yaw_deg=30 * trace.t) for trace in videos[0].traces]
    batch = draw([replace(videos[0], traces=turning)])
    velocity, way = batch.inputs[4][:, 0, -1], np.diff(batch.truth_BS2[:, :2, 0])[:, 0]
    assert (velocity * way >= 0).all() and (velocity < -0.5).any() and (velocity > 0.5).any()


def test_where_a_viewer_dwelt_is_seen_from_where_they_face_now():
    order, turn = np.arange(1, memory.HARMONICS + 1), Turn()
    means = torch.zeros(2, *memory.SHAPE)
    means[0, :, :13] = torch.tensor([1, *np.cos(order * 3.0), *np.sin(order * 3.0)])
    facing = torch.full((2, 1), np.degrees(3.0) - 56.25)
    dwelt, blank = Dwell()(means, turn.matrix(turn.waves(facing)))[:, 0, :16]
    assert dwelt.argmax() == 10 and not blank.any()  # the column 56.25° to the right


def test_mirrored_samples_mirror_their_audience(videos):
    trajectory, _, audience, crowd, _ = draw(videos).inputs
    known = (crowd[:, 1, 0] > 0) & (np.abs(crowd[:, 1, 1]) <= 0.5)
    yaw = np.radians(np.arange(16) * 22.5 - 168.75)
    mean = audience[known, 1].reshape(-1, 9, 16).sum(axis=1) @ np.exp(1j * yaw)
    apart = np.angle(mean * np.exp(-1j * np.radians(trajectory[known, -1, 0])), deg=True)
    assert np.percentile(np.abs(apart), 95) < 50


def test_turning_a_map_puts_the_viewer_at_its_centre():
    def bump(centre):
        yaw = torch.deg2rad(torch.arange(16) * 22.5 - 168.75 - centre)
        return (1 + torch.cos(yaw)).pow(3).repeat(9).reshape(1, 1, 144)

    turn = Turn()
    for yaw in (-170.0, 31.0):
        torch.testing.assert_close(
            turn(bump(yaw + 40), turn.matrix(turn.waves(torch.tensor([[yaw]])))),
            bump(40.0),
            atol=1e-3,
            rtol=0,
        )


@pytest.mark.parametrize(("yaw", "pitch"), [(170.0, 10.0), (-170.0, 80.0), (20.0, -50.0)])
def test_the_loss_scores_the_density_that_the_service_integrates(yaw, pitch):
    components = np.array([[0.6, 0.3], [175, -30], [20, 95], [10, 90], [8, 30]], np.float32)
    yaw_edges, pitch_edges = (
        np.float32([yaw - 0.5, yaw + 0.5]),
        np.float32([90, pitch + 0.5, pitch - 0.5, -90]),
    )
    served = mixture.integrate(components[:, None], yaw_edges, pitch_edges)[0, 1] + 0.1 / 360 / 180

    truth = np.float32([[[yaw, pitch]]])
    outputs = torch.tensor(components).expand(1, 12, -1, -1), torch.tensor(truth).expand(1, 12, -1)
    batch = Batch((), np.float32([2]), truth, np.float32([[1]]), np.float32([[1 / 144]]))
    assert likelihood_loss(outputs, batch, CONTRACT).item() == pytest.approx(
        -np.log(served), abs=0.01
    )


def test_validation_videos_are_never_trained_on_nor_are_test_videos(videos):
    tests = [
        replace(videos[0], set="wu2017", name="rhinos"),
        replace(videos[0], set="corbillon2017"),
    ]
    parts = split([*videos, *tests], Config(exclude=("v0",)))
    keys = [video.key for video in parts.training + parts.validation]
    assert sorted(keys) == [f"a/v{i}" for i in range(1, 6)] and len(parts.validation) == 1


def test_with_few_videos_viewers_are_held_out(videos):
    parts = split(videos[:2], Config(validation_part=0.25))
    assert len(parts.viewers) == 2
    assert all(len(v.viewers) == 6 and not parts.viewers & set(v.viewers) for v in parts.training)
