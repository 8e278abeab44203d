"""The parts of audience learning that need no server: the archive, the cache and the counting."""

import asyncio
import sqlite3
import time
from contextlib import closing, suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.errors import ForeviewError
from model.features import audience
from model.formats.cube import CubeFolder
from service.saliency.cache import Videos
from service.saliency.counted_seconds import count_once
from service.saliency.journal import LOOK, Journal, Lesson
from service.storage import archive as archive_module
from service.storage.archive import LIVE_WINDOW_S, Archive
from service.telemetry import metrics
from tests.model.test_files import damaged

SPOT = 4000


def lesson(number, looks, replica="a"):
    """`looks` maps videos to seconds; a second given twice is two viewers."""
    pairs = {v: b"".join(LOOK.pack(s, SPOT) for s in seconds) for v, seconds in looks.items()}
    return Lesson(replica, number, time.time(), pairs)


def counts(maps):
    return dict(zip(maps, audience.viewers(audience.as_array(maps.values())).tolist(), strict=True))


@given(st.floats(-1000, 1000), st.floats(-90, 90))
def test_a_look_is_one_viewer_and_keeps_its_direction(yaw, pitch):
    sums = audience.look_maps(audience.quantise(np.array(yaw), np.array(pitch))).reshape(9, 16)
    assert audience.viewers(sums.ravel()) == 1 and sums.sum() == audience.LOOK_WEIGHT
    turn = sums.sum(axis=0) @ np.exp(1j * np.radians(np.arange(16) * 22.5 - 168.75 - yaw))
    assert abs(np.degrees(np.angle(turn))) < 1.6
    assert sums.sum(axis=1) @ (80 - 20 * np.arange(9)) / 64 == pytest.approx(
        np.clip(pitch, -80, 80), abs=1.3
    )


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 300), st.integers(1, 9)), max_size=60)
)
def test_no_second_is_counted_twice_and_the_note_stays_small(runs):
    note, counted = b"", []
    for video, start, length in runs:
        note, fresh = count_once(note, [(video, start + step) for step in range(length)])
        counted += fresh
    assert len(counted) == len(set(counted)) and len(note) <= 240
    if len(runs) <= 12:
        assert set(counted) == {(v, s) for v, start, n in runs for s in range(start, start + n)}


def test_saving_a_lesson_again_adds_nothing(tmp_path):
    archive, first = Archive(tmp_path), lesson(1, {"v": [0, 0, 1]})
    archive.save([first])
    archive.save([first, lesson(2, {"v": [1]})])
    archive.save([first])
    archive.save([lesson(1, {"v": [1]}, replica="b")])
    assert counts(archive.read("v").maps) == {0: 2, 1: 3}


def test_a_reset_also_drops_what_was_learned_but_not_yet_saved(tmp_path):
    archive, before = Archive(tmp_path), lesson(1, {"v": [0], "w": [0]})
    archive.reset("v")
    archive.save([before, lesson(2, {"v": [1]})])
    assert (counts(archive.read("v").maps), counts(archive.read("w").maps)) == ({1: 1}, {0: 1})


def test_a_live_stream_keeps_a_window_that_invented_positions_cannot_empty(tmp_path):
    archive, now = Archive(tmp_path), 1_800_000_000
    archive.save([lesson(1, {"v": [5, *range(now, now + LIVE_WINDOW_S + 50)] * 3})])
    archive.save([lesson(2, {"v": range(2 * now, 2 * now + 5000)})])
    kept = counts(archive.read("v").maps)
    assert [s for s in sorted(kept) if kept[s] == 3] == [
        5,
        *range(now + 50, now + 50 + LIVE_WINDOW_S),
    ]
    assert len(kept) < LIVE_WINDOW_S + 1000


def test_a_full_archive_drops_invented_videos_and_keeps_the_watched(tmp_path):
    archive = Archive(tmp_path, max_bytes=500_000)
    archive.save([lesson(1, {"real": [*range(100)] * 5})])
    for number in range(2, 22):
        archive.save([lesson(number, {f"{number}-{i}": [0, 0, 0] for i in range(100)})])
    assert counts(archive.read("real").maps) == dict.fromkeys(range(100), 5)
    assert archive.path.stat().st_size < 800_000


def test_an_archive_of_another_version_says_so(tmp_path):
    (archive := Archive(tmp_path)).reset("v")
    with closing(sqlite3.connect(archive.path)) as db:
        db.execute(f"PRAGMA user_version = {archive_module.FORMAT_VERSION + 1}")
    with pytest.raises(ForeviewError, match="format version 2"):
        archive.read("v")


def test_a_damaged_archive_is_refused_or_gives_whole_maps(tmp_path):
    (archive := Archive(tmp_path)).save([lesson(1, {"v": range(20)})])
    data, rng = archive.path.read_bytes(), np.random.default_rng(0)
    for _ in range(150):
        archive.path.write_bytes(damaged(data, rng))
        with suppress(ForeviewError):
            assert all(len(sums) == 576 for sums in archive.read("v").maps.values())


def test_the_journal_is_bounded():
    journal = Journal()
    for number in range(200):
        journal.add(lesson(number, {"v": range(2000)}))
    assert 100 < len(list(journal)) < 160 and list(journal)[-1].number == 199


def test_the_cache_is_the_archive_plus_what_it_lacks(tmp_path):
    async def test():
        archive, lessons = Archive(tmp_path), [lesson(n, {"v": [0]}) for n in (1, 2, 3, 4)]
        videos = Videos(CubeFolder(tmp_path), archive, 2**20)
        videos.take_in(lessons[0])
        archive.save(lessons[:2])
        assert counts((await videos.find("v")).audience) == {0: 2}
        for late in lessons[1:]:  # the second was saved before it was heard of
            videos.take_in(late)
        assert counts(videos.get("v").audience) == {0: 4}
        videos.forget("v")
        assert counts((await videos.find("v")).audience) == {0: 4}

    asyncio.run(test())


def test_invented_ids_and_positions_neither_fill_the_cache_nor_evict_the_watched(tmp_path):
    async def test():
        videos = Videos(CubeFolder(tmp_path), Archive(tmp_path), 2**20)
        await videos.find("real")
        videos.take_in(lesson(1, {"real": [*range(100)] * 3}))
        for number in range(2, 400):
            await videos.find(f"invented-{number}")
            videos.take_in(lesson(number, {f"invented-{number}": range(10)}))
        assert videos.get("invented-2") is None
        assert metrics.CACHE_BYTES["saliency"]._value.get() < 2**20
        videos.take_in(lesson(400, {"real": range(10**6, 10**6 + 40_000)}))
        kept = counts(videos.get("real").audience)
        assert len(kept) < 33_000 and all(kept[second] == 3 for second in range(100))

    asyncio.run(test())
