"""Trying to recover a viewer's path, from a service's replies and from its database."""

import numpy as np
import pytest

from model.features import audience
from model.formats.trace import read_videos
from model.sphere import degrees_between, tile_centres, unit_vectors
from service.storage.audiences import Audiences
from tests.heads import poses, watch, write_heads
from tests.servers import eventually

_YAW, _PITCH = tile_centres(audience.COLUMNS, audience.ROWS)
CELL_VECTORS = unit_vectors(_YAW, _PITCH[:, None]).reshape(-1, 3)
VICTIMS, SECONDS = 40, 6


def centre(maps):
    """The mean direction of each map, as a unit vector."""
    vectors = maps @ CELL_VECTORS
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def test_the_attack_would_work_on_exact_looks():
    yaw, pitch = np.random.default_rng(0).uniform(-40, 40, (2, 500))
    found = centre(audience.look_maps(audience.quantise(yaw, pitch)))
    assert degrees_between(found, unit_vectors(yaw, pitch)).mean() < 1.5


def test_neither_a_long_average_nor_one_known_moment_undoes_the_error():
    rng, still = np.random.default_rng(0), np.zeros((300, 120))
    secret_V1 = rng.integers(2**64, size=(300, 1), dtype=np.uint64)
    seen = centre(
        audience.look_maps(audience.noisy_looks(still, still, np.arange(120), secret_V1, rng))
    )
    ahead = np.array([0, 0, 1])
    assert 15 < degrees_between(seen, ahead).mean() < 17
    assert degrees_between(centre_of(seen), ahead).mean() > 12
    # Everyone starts by facing front, so the first seconds give the offset away, for a while.
    corrected = seen[:, 10:] - centre_of(seen[:, :3])[:, None] + ahead
    assert degrees_between(centre_of(corrected[:, :, None], 2), ahead).mean() > 11


def centre_of(vectors, axis=1):
    total = vectors.sum(axis)
    return total / np.linalg.norm(total, axis=-1, keepdims=True)


def test_comparing_replies_finds_no_viewer_even_among_invented_ones(memory_service, fresh):
    service, videos = memory_service, [fresh() for _ in range(VICTIMS)]

    def maps(viewers):
        """[victim, second, cell] sums, once each video has so many viewers."""
        eventually(lambda: all(service.viewers(video, SECONDS - 1) == viewers for video in videos))
        asked = [{"video": video, "position": s} for video in videos for s in range(SECONDS)]
        tiles = [service.http.get("/v1/audience", params=each).json()["tiles"] for each in asked]
        return np.reshape(tiles, (VICTIMS, SECONDS, -1)) * viewers

    def play(video, yaw):
        sent = poses(np.arange(SECONDS), yaw)
        service.predict(fresh(), sent, video=video, position=SECONDS - 1)

    for video in videos * 3:
        play(video, 180)
    before = maps(3)
    for video in videos:
        play(video, 30)
    difference, truth = maps(4) - before, unit_vectors(np.array(30.0), np.array(0.0))
    assert 13 < degrees_between(centre(difference), truth).mean() < 20
    # The victims hold still, so the attacker can also average each one's seconds.
    assert degrees_between(centre(difference.sum(axis=1)), truth).mean() > 11


def test_rewinding_gives_no_second_draw_to_average(memory_service, fresh, opened):
    video, session, database = fresh(), fresh(), opened(memory_service.data)
    for lap in range(3):
        watch(memory_service, session, video, 0, 59 + lap, 30, clock=100 * lap)
        eventually(lambda lap=lap: len(Audiences(database).read(video)) == 60 + lap)
    sums = audience.as_array(Audiences(database).read(video).values())
    assert set(audience.viewers(sums)) == {1}
    # Even a minute of a still head leaves the error that is the viewer's own.
    assert degrees_between(centre(sums.sum(axis=0)), unit_vectors(30.0, 0.0)) > 3


def test_seeded_viewers_get_a_new_error_each_time(command, opened, tmp_path):
    traces, errors = write_heads(tmp_path / "heads.parquet", 1, 1, 30), []
    ((trace,),) = (video.traces for video in read_videos([traces]))
    for number in range(VICTIMS):
        command("videos", "seed", number, traces)
    audiences = Audiences(opened(tmp_path / "data"))
    for number in range(VICTIMS):
        found = centre(audience.as_array(audiences.read(str(number)).values()))
        errors.append(degrees_between(found, unit_vectors(*trace.at(np.arange(31.0)))).mean())
    assert np.mean(errors) == pytest.approx(16, abs=3) and len(set(errors)) == VICTIMS
