"""The measurement of real bytes, on generated footage and viewers."""

import re
from contextlib import closing
from http.client import HTTPConnection
from operator import attrgetter

import av
import av.filter
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from examples.encoder import BASE, SHARP, TARGET, Layer
from examples.saving import methods, viewports
from examples.saving.__main__ import main
from examples.saving.compare import read_tiles, sharp_ladders
from examples.saving.encodes import Footage
from examples.saving.predictions import Client
from examples.saving.scores import Cost, Frontier, Meter, Score, Scorer
from loadtest.scripts import as_poses
from model.formats.trace import Trace, write_traces
from model.sphere import angles_quaternion
from tests.examples.footage import write_video

WIDTH, FPS, SECONDS = 480, 2, 9
T = np.arange(SECONDS * 30 + 1) / 30


def head(yaw, pitch=0, name="u"):
    return Trace(name, T, yaw + 0 * T, pitch + 0 * T)


def watching(*traces):
    return viewports.viewings(traces, 4.2, SECONDS)


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """Blotches that change every frame, so that the video outweighs all else."""
    folder, rng = tmp_path_factory.mktemp("saving"), np.random.default_rng(0)
    blotches = rng.integers(40, 220, (SECONDS * FPS, WIDTH // 8, WIDTH // 4, 3), np.uint8)
    pictures = [np.array(Image.fromarray(b).resize((WIDTH, WIDTH // 2))) for b in blotches]
    path = write_video(folder / "blotches.mp4", pictures, FPS)
    found = Footage.cached(path, WIDTH, FPS, SECONDS, folder / "cache")
    found.encode([BASE, SHARP])
    return found


@pytest.fixture
def run(footage, tmp_path):
    """The command, for four viewers who turn slowly."""
    yaw = np.concatenate([20 * viewer + 10 * T for viewer in range(4)])
    viewers = [f"u{viewer}" for viewer in range(4) for _ in T]
    traces = tmp_path / "own.parquet"
    write_traces(traces, ["v"] * len(yaw), viewers, np.tile(T, 4), angles_quaternion(yaw, 0 * yaw))
    common = [
        footage.path,
        traces,
        "--width",
        WIDTH,
        "--fps",
        FPS,
        "--cache",
        footage.folder.parent,
    ]
    return lambda *more: CliRunner().invoke(main, [*map(str, [*common, *more])])


def figures(output, name):
    """The numbers of the first table row that has this cell."""
    cells = re.search(rf"\| {name} \|(.*)\|", output)[1].split("|")
    return [float(cell.replace(",", "")) for cell in cells]


def ffmpeg_view(picture, yaw, pitch):
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="gray")
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(width=frame.width, height=frame.height, format="gray", time_base=1),
        graph.add("v360", f"e:flat:h_fov=100:v_fov=90:w=360:h=300:yaw={yaw}:pitch={pitch}"),
        graph.add("buffersink"),
    ).configure()
    graph.push(frame)
    return graph.pull().to_ndarray().astype(float)


@pytest.mark.parametrize(("yaw", "pitch"), [(40, 25), (-170, -60)])
def test_a_score_is_the_psnr_of_the_view_that_ffmpeg_renders(footage, yaw, pitch):
    watched = watching(head(yaw, pitch))
    fetched = np.random.default_rng(1).random((len(watched[0].seconds), SHARP.tiles)) < 0.6
    scorer = Scorer(Meter(footage, watched, 0), viewports.render(footage, watched, [BASE, SHARP]))
    (score,) = scorer.tiled([methods.Choice("", fetched)], [SHARP])

    originals, decibels, sharp = list(footage.frames()), [], []
    for second, tiles in zip(watched[0].seconds, fetched, strict=True):
        mask = np.kron(tiles.reshape(4, 6), np.ones((60, 80), np.uint8))
        layers = (footage.decode(layer, second, [0, 1]) for layer in (SHARP, BASE))
        for index, shown in enumerate(np.where(mask, *layers)):
            original = originals[second * FPS + index].to_ndarray()[: WIDTH // 2]
            error = ffmpeg_view(shown, yaw, pitch) - ffmpeg_view(original, yaw, pitch)
            decibels.append(10 * np.log10(255**2 / np.mean(error**2)))
        sharp.append(ffmpeg_view(mask * 255, yaw, pitch).mean() / 255)
    assert score.psnr_db == pytest.approx(np.mean(decibels), abs=0.15)
    assert score.sharp == pytest.approx(np.mean(sharp), abs=0.01)


def test_every_byte_of_a_fetch_is_counted(footage):
    watched = watching(head(0), head(0))
    assert watched[0].seconds == range(5, 9)
    fetched = np.zeros((8, SHARP.tiles), bool)
    fetched[[0, 1, 7], 3] = True
    cost = Meter(footage, watched, header_bytes=100).tiles(SHARP, fetched, message_bytes=300)

    def size(name):
        return footage.manifest(SHARP).with_name(name).stat().st_size

    tiles = size("3-6.m4s") + size("3-7.m4s") + size("3-9.m4s")
    overhead = 2 * (size("3-init.mp4") + size("video.mpd")) + 5 * 100
    assert cost == pytest.approx(np.array([0, tiles, overhead, 8 * 300]) * 8 / 1000 / 8)


@pytest.fixture
def link(memory_service):
    with closing(HTTPConnection("127.0.0.1", memory_service.port)) as link:
        yield link


def test_no_method_knows_a_turn_before_its_time(link):
    # The turn begins after Foreview is asked about segment 7, and before that segment is chosen.
    turning = Trace("u", T, np.clip(T - 5.85, 0, 1) * 150, 0 * T)
    watched = watching(head(0), turning)
    predicted = Client(link, watched, 0.05).shares(SHARP.grid, audience=False)
    still = methods.still_shares(watched, 1, SHARP.grid)["spread 3° by 3°"]

    def knows(share_NT):
        return (np.abs(share_NT[:4] - share_NT[4:]).max(axis=1) > 1e-3).tolist()

    assert knows(predicted[1]) == [False, False, False, True]
    assert knows(still) == [False, False, True, True]
    assert knows(predicted[2]) == [False] * 4


def test_the_replay_fetches_what_the_service_plans(footage, link, memory_service, tmp_path):
    trace, described = head(70, 20), read_tiles(footage, SHARP)
    predicted = Client(link, watching(trace), 0).shares(SHARP.grid, audience=False)
    fetched = methods.plan(predicted[1], sharp_ladders(described), TARGET)[0]
    post = {"position": 3.9, "windows": [[5, 6]], "target": TARGET, **described}
    poses = as_poses(trace, T[:118])
    (window,) = memory_service.predict(tmp_path.name, poses, **post)["windows"]
    assert 0 < fetched.sum() < SHARP.tiles and window["quality"][1:] == fetched.tolist()


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=1, max_size=12))
def test_a_frontier_is_the_cheapest_mix_of_two_settings(points):
    scores = [Score(Cost(kbps), psnr_db, 1, Layer(30)) for kbps, psnr_db in points]
    frontier = Frontier(scores, attrgetter("psnr_db"))
    for wanted in range(1, 31, 4):
        mixes = [
            a if p >= wanted else a + (b - a) * (wanted - p) / (q - p)
            for a, p in points
            for b, q in points
            if q >= wanted
        ]
        assert frontier.kbps_for(wanted) == pytest.approx(min(mixes, default=np.nan), nan_ok=True)


def test_the_command_compares_the_methods_and_draws_them(run, tmp_path, monkeypatch):
    monkeypatch.setenv("FOREVIEW_SECRET", "s" * 64)  # meant for another service
    result = run("--grid", 6, 4, "--chart", tmp_path / "chart.png")
    assert result.exit_code == 0, result.output
    assert "own/v: 4 viewers, 16 segments" in result.output
    whole = figures(result.output, "Whole sphere, kbit/s")
    assert whole == sorted(whole, reverse=True)
    for method in ("Still head", "Foreview, motion alone", "Foreview, with audience"):
        assert 0.15 < figures(result.output, method)[0] < 0.8
    with Image.open(tmp_path / "chart.png") as chart:
        assert len(chart.getcolors(2**24)) > 100


def test_a_browser_downloads_what_the_replay_counts(run):
    result = run("--in-browser", "u1")
    assert result.exit_code == 0, result.output
    replayed, real = (figures(result.output, name) for name in ("The replay", "Chromium"))
    assert real[0] == replayed[0]
    # A busy machine changes some of the plans.
    assert real[-1] == pytest.approx(replayed[-1], rel=0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--video", "other"], "such as own/v"), (["--in-browser", "nobody"], "'nobody' is not")],
)
def test_a_wrong_name_is_refused(run, arguments, message):
    result = run(*arguments)
    assert result.exit_code == 1 and message in result.output
