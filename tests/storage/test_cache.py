"""A worker's cache and its writer, on each database."""

import asyncio

import numpy as np
import pytest

from model.formats.cube import Cube
from service.saliency import cache as cache_module
from service.saliency import writer as writer_module
from service.saliency.cache import SaliencyCache
from service.saliency.writer import CountWriter
from service.storage.audiences import SAMPLED_FROM, Audiences
from service.storage.cubes import Cubes
from service.storage.database import StorageError
from service.storage.stretches import Stretches, Version
from tests.storage.looks import counts, stored, viewers

HOUR = Cube.of("v", np.random.default_rng(0).random((3600, 9, 16)), "noise")


@pytest.fixture
def with_cache(database, monkeypatch):
    monkeypatch.setattr(cache_module, "_SLOW_S", 20)  # a busy machine is not a slow database

    async def run(test):
        cache = SaliencyCache(database, 200_000)
        running = asyncio.create_task(cache.run())
        await test(cache)
        running.cancel()

    return lambda test: asyncio.run(run(test))


def test_a_stretch_is_read_again_after_any_change_and_only_then(database):
    audiences, cubes = Audiences(database), Cubes(database)
    held = {("v", 0): Version(), ("v", 16): Version(), ("w", 0): Version()}

    def changed():
        found, _ = Stretches(database).read_changed(held)
        held.update({key: stretch.version for key, stretch in found.items()})
        return {key: (viewers(s.audience), len(s.content)) for key, s in found.items()}

    assert changed() == {}
    audiences.save(counts(1, {"v": [15, 15, 32]}))
    assert changed() == {("v", 0): ({15: 2}, 0)}
    assert changed() == {}
    audiences.reset("v")
    audiences.save(counts(2, {"v": [3, 3]}))
    assert changed() == {("v", 0): ({3: 2}, 0)}
    cubes.write(Cube.of("v", HOUR.maps_SHW[:20], "noise"))
    assert changed() == {("v", 0): ({3: 2}, 16), ("v", 16): ({}, 4)}
    cubes.remove("v")
    audiences.reset("v")
    assert changed() == {("v", 0): ({}, 0), ("v", 16): ({}, 0)}


def test_only_the_watched_stretches_of_a_long_video_are_held(database, with_cache):
    Cubes(database).write(HOUR)
    Audiences(database).save(counts(1, {"v": [*range(3600)] * 3}))
    content = HOUR.content()

    async def test(cache):
        first = await cache.find("v", [(1000, 1010), (2000, 2001)])
        assert sorted(first.audience) == [*range(992, 1024), *range(2000, 2016)]
        for position in range(0, 3600, 50):
            saliency = await cache.find("v", [(position, position + 10)])
            for second in (position, position + 10):
                assert saliency.content[second] == content[second] and second in saliency.audience
        assert cache.nbytes <= 200_000 and len(saliency.audience) < 200

    with_cache(test)


def test_a_well_watched_stretch_is_left_alone_until_an_operator_edits_it(database, with_cache):
    audiences = Audiences(database)
    audiences.save(counts(1, {"popular": [*range(16)] * SAMPLED_FROM, "new": [0]}))

    async def until(cache, video, maps):
        async with asyncio.timeout(15):
            while viewers((await cache.find(video, [(0, 5)])).audience) != maps:
                await cache.find("popular", [(0, 5)])
                await asyncio.sleep(0.05)

    async def test(cache):
        await until(cache, "popular", before := dict.fromkeys(range(16), SAMPLED_FROM))
        await until(cache, "new", {0: 1})
        for number in (2, 3):
            audiences.save(counts(number, {"popular": [0], "new": [0]}))
            await until(cache, "new", {0: number})
        assert viewers((await cache.find("popular", [(0, 5)])).audience) == before
        audiences.reset("popular")
        await until(cache, "popular", {})

    with_cache(test)


def test_invented_ids_and_positions_neither_fill_the_cache_nor_evict_the_watched(
    database, with_cache
):
    Audiences(database).save(counts(1, {"real": [0] * 3}))

    async def test(cache):
        real = await cache.find("real", [(0, 5)])
        for number in range(40):
            await cache.find(f"invented-{number}", [(number * 1e9, number * 1e9 + 100)])
            await cache.find("real", [(0, 5)])
        assert viewers(real.audience) == {0: 3} and cache.nbytes <= 200_000
        assert await cache.find("real", [(0, 5)]) is real

    with_cache(test)


def test_a_save_whose_answer_is_lost_is_not_added_twice_and_waiting_is_bounded(
    database, monkeypatch
):
    monkeypatch.setattr(writer_module, "_MAX_WAITING", 5)
    monkeypatch.setattr(writer_module, "_MAX_A_TRANSACTION", 2)
    writer, save = CountWriter(database, 1000), Audiences.save

    def save_unheard(self, counts):
        save(self, counts)
        raise StorageError("the connection was lost")

    async def test():
        with monkeypatch.context() as away:
            away.setattr(Audiences, "save", save_unheard)
            for second in range(20):
                writer.count(("v", second), 9)
                with pytest.raises(StorageError):
                    await writer.save()
        assert writer.unsaved == 6
        await writer.save()

    asyncio.run(test())
    assert writer.unsaved == 0 and stored(database, "v") == dict.fromkeys(range(6), 1)
