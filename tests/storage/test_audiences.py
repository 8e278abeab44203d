"""One contract for audience sums, on SQLite and on PostgreSQL."""

import math
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.errors import ForeviewError
from model.features import audience
from service.saliency.counted_seconds import count_once, secret_of
from service.storage.audiences import SAMPLED_FROM, Audiences
from service.storage.cubes import Cubes
from service.storage.database import AUDIENCE, FACTS, FORMAT_VERSION
from service.storage.migration import FILE_NAME, open_database
from tests.model.test_files import damaged
from tests.servers import storage_flag
from tests.storage.looks import counts, stored


def seed(database, video, seconds, viewers=3):
    sums_SC = np.tile(audience.look_maps(4000).astype(audience.SUM) * viewers, (len(seconds), 1))
    Audiences(database).seed(video, np.array(seconds), sums_SC, sums_SC)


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
def test_no_second_is_counted_twice_and_the_record_stays_small(runs):
    record, counted, secrets = b"", [], set()
    for video, start, length in runs:
        record, fresh = count_once(record, [(video, start + step) for step in range(length)])
        counted += fresh
        secrets.add(secret_of(record))
    assert len(counted) == len(set(counted)) and len(record) <= 248 and len(secrets) <= 1
    if len(runs) <= 12:
        assert set(counted) == {(v, s) for v, start, n in runs for s in range(start, start + n)}


def test_saving_counts_again_adds_nothing(database):
    first = counts(1, {"v": [0, 0, 1]})
    for each in (first, first, counts(2, {"v": [1]}), first, counts(1, {"v": [1]}, "b")):
        Audiences(database).save(each)
    assert stored(database, "v") == {0: 2, 1: 3}


def test_sums_are_exact_at_any_size_for_any_id_and_position(database):
    videos, audiences = (
        ["a", "A", "a%00", "a\0", "a'\"\\", "犀🦏\n", "7", "null"],
        Audiences(database),
    )
    for number, viewers in enumerate((1, 3, 5000)):
        looks = {video: [10**12 - 1] * (viewers + index) for index, video in enumerate(videos)}
        audiences.save(counts(number, looks))
    for index, video in enumerate(videos):
        sums = audience.look_maps(4000).astype(audience.SUM) * (5004 + 3 * index)
        assert audiences.read(video) == {10**12 - 1: sums.tobytes()}
    assert audiences.survey().keys() == set(videos)


def test_writers_that_start_and_write_together_lose_nothing(storage):
    def write(writer):
        rng = random.Random(writer)
        with closing(open_database(storage)) as database:
            for number in range(12):
                looks = {video: rng.sample(range(30), 30) for video in rng.sample("vw", 2)}
                Audiences(database).save(counts(number, looks, writer))
            return stored(database, "v")

    with ThreadPoolExecutor(6) as pool:
        assert dict.fromkeys(range(30), 72) in list(pool.map(write, "abcdef"))


def test_later_viewers_of_a_well_watched_second_are_sampled(database):
    seed(database, "v", range(1000), SAMPLED_FROM)
    seed(database, "v", range(1000, 2000), 3 * SAMPLED_FROM)
    Audiences(database).save(counts(1, {"v": range(2000)}))
    added = np.array(list(stored(database, "v").values())).reshape(2, -1) % SAMPLED_FROM
    assert added[0].all() and 1000 / 9 - 60 < added[1].sum() < 1000 / 9 + 60


def test_no_position_evicts_anything(database):
    seed(database, "film", range(36_000))
    audiences, now = Audiences(database), 1_800_000_000
    audiences.save(counts(1, {"live": [*range(now, now + 100)] * 3}))
    audiences.save(
        counts(2, {"film": [100, 30_000], "live": [*range(2 * now, 2 * now + 4000)] * 3})
    )
    assert audiences.evict(10_000) == 0
    assert audiences.survey() == {"film": (36_000, 4), "live": (4100, 3)}


def test_past_its_limit_the_least_watched_go_and_never_the_seeded(database):
    audiences = Audiences(database)
    seed(database, "seeded", range(500), viewers=1)
    audiences.save(counts(1, {"real": [*range(100)] * 5, "seeded": [0], "old": range(500)}))
    audiences.save(counts(2, {"new": range(500)}))
    assert audiences.evict(1000) == 200
    kept = {video: len(audiences.read(video)) for video in ("seeded", "real", "old", "new")}
    assert kept == {"seeded": 500, "real": 100, "old": 300, "new": 500}
    assert Audiences(database).evict(1) == 0, "another worker's turn comes a minute later"


@pytest.mark.parametrize(
    ("video", "weight"),
    [("v" * 64, 1), ("v" * 65, 2), ("\\" * 256, 4), ("%\0" * 128, 12), ("🦏" * 256, 16)],
    ids=["64 bytes", "65 bytes", "backslashes", "escaped", "longest"],
)
def test_a_second_counts_once_for_each_64_bytes_of_its_id(database, video, weight):
    audiences, seconds = Audiences(database), 960 // weight
    audiences.save(counts(1, {video: range(seconds), "real": [*range(41)] * 3}))
    assert audiences.evict(1000) == math.ceil(101 / weight)
    assert len(audiences.read("real")) == 41


@pytest.mark.parametrize("length", [16, 64, 200, 256])
def test_invented_ids_of_any_length_stop_growing_the_file(tmp_path, length):
    most_seconds, rng = 2000, random.Random(0)
    with closing(open_database(tmp_path)) as database:
        for number in range(40):
            ids = ("".join(rng.choices("🦏🦛🐘🦒", k=length)) for _ in range(10))
            Audiences(database).save(counts(number, dict.fromkeys(ids, range(8))))
            with database.transaction(write=True) as link:  # as if a minute had passed
                link.execute(FACTS.delete().where(FACTS.c.name == "evicted"))
            Audiences(database).evict(most_seconds)
    assert (tmp_path / FILE_NAME).stat().st_size < 700 * most_seconds


def test_a_database_of_another_version_says_so(database, storage):
    with database.transaction(write=True) as link:
        link.execute(FACTS.update().values(value=FORMAT_VERSION + 1))
    with pytest.raises(ForeviewError, match="format version 2"):
        open_database(storage)


def test_a_damaged_file_is_refused_or_gives_whole_maps(tmp_path):
    with closing(open_database(tmp_path)) as database:
        Audiences(database).save(counts(1, {"v": range(20)}))
    data, rng = (tmp_path / FILE_NAME).read_bytes(), np.random.default_rng(0)
    for _ in range(100):
        (tmp_path / FILE_NAME).write_bytes(damaged(data, rng))
        with suppress(ForeviewError), closing(open_database(tmp_path)) as database:
            assert all(len(sums) == 576 for sums in Audiences(database).read("v").values())


WRITER = """
import itertools, sys, numpy as np
from pathlib import Path
from model.formats.cube import Cube
from service.storage.audiences import Audiences, Counts
from service.storage.cubes import Cubes
from service.storage.migration import open_database
flag, place, writer = sys.argv[1:]
database = open_database(Path(place) if flag == "--data" else place)
cube = Cube.of("v", np.random.default_rng(0).random((500, 9, 16)), "noise")
for number in itertools.count(1):
    Cubes(database).write(cube)
    seconds = [("v", second) for second in range(2000)]
    Audiences(database).save(Counts(writer, number, seconds, np.full(2000, 9)))
    print(flush=True)
"""


def test_kill_9_during_writes_leaves_everything_whole(database, storage):
    for delay_s in (0.004, 0.02, 0.05):
        command = [sys.executable, "-c", WRITER, *storage_flag(storage), str(delay_s)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
            assert writer.stdout.readline()
            threading.Event().wait(delay_s)
            writer.kill()
        assert Cubes(database).read("v").info.seconds == 500
        maps = Audiences(database).read("v")
        assert len(maps) == 2000 and len(set(maps.values())) == 1


def test_one_damaged_row_stops_no_other(database, caplog):
    Audiences(database).save(counts(1, {"v": [0, 1]}))
    with database.transaction(write=True) as link:
        link.execute(AUDIENCE.update().where(AUDIENCE.c.second == 0).values(sums=b"short"))
    Audiences(database).save(counts(2, {"v": [0, 1]}))
    assert stored(database, "v") == {0: 1, 1: 2} and "damaged" in caplog.text


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_cannot_hold_every_id_is_refused(postgres, encoding):
    name = encoding.lower()
    postgres.query(f"CREATE DATABASE {name} ENCODING {encoding} LOCALE 'C' TEMPLATE template0")
    with pytest.raises(ForeviewError, match=f"UTF8, not {encoding}"):
        open_database(postgres.url(name))
