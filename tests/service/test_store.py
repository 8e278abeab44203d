"""One contract, for every store."""

import asyncio
import random

import pytest

from model.errors import ForeviewError
from service.sessions import HISTORY_BYTES
from service.sessions.memory import MemoryStore
from service.sessions.redis import RedisStore
from tests.topologies import cluster, sentinel_group


@pytest.fixture(scope="module", params=["memory", "redis", "sentinel", "cluster"])
def url(request, tmp_path_factory, redis_server):
    if request.param in ("memory", "redis"):
        yield redis_server.url + "/1" if request.param == "redis" else None
        return
    start = {"sentinel": sentinel_group, "cluster": cluster}[request.param]
    with start(tmp_path_factory.mktemp(request.param)) as (url, _):
        yield url


@pytest.fixture
def run(url):
    """Runs a coroutine function on a store."""

    async def with_store(test):
        store = RedisStore(url) if url else MemoryStore()
        if url:
            await store.start()
        try:
            return await test(store)
        finally:
            await store.close()

    return lambda test: asyncio.run(with_store(test))


def chunk(*numbers):
    return b"".join(b"%8d" % number for number in numbers)


@pytest.mark.parametrize(
    ("posts", "kept"),
    [
        ([(1, 2), (3,)], [1, 2, 3]),
        ([(1, 2), (3, 4), (3, 4)], [1, 2, 3, 4]),
        ([(1, 2, 3), (2, 3, 4)], [1, 2, 3, 4]),
        ([(1, 2), (3, 4), (1, 2)], [3, 4, 1, 2]),
        ([range(100), range(100, 200)], range(10, 200)),
        ([(11112222, 33334444), (22223333,)], [11112222, 33334444, 22223333]),
    ],
    ids=["appends", "retry", "overlap", "late retry", "caps", "a match across records"],
)
def test_what_a_session_keeps(run, fresh, posts, kept):
    async def test(store):
        one_by_one, at_once = fresh(), fresh()
        for post in posts:
            (result,) = await store.append([one_by_one], [chunk(*post)])
        batch = await store.append([at_once] * len(posts), [chunk(*post) for post in posts])
        assert result == batch[-1] == chunk(*kept)
        assert batch[0] == chunk(*posts[0])

    run(test)


def test_memories_are_written_and_read_in_the_same_call_as_histories(run, fresh):
    a, b = fresh(), fresh()

    async def test(store):
        assert await store.append([], [], [], {a: b"old", b: b"\0b"}) == []
        results = await store.append([a], [chunk(1)], [b, a, fresh()], {a: b"new"})
        assert results == [chunk(1), b"\0b", b"new", b""]

    run(test)


def test_sessions_are_apart_whatever_their_ids(run, fresh):
    base = fresh()
    sessions = [base + end for end in ("", " ", "{a}", "{a}b", "\r\n", "é", "*", ":x")]

    async def test(store):
        await store.append(sessions, [chunk(i) for i in range(8)])
        assert await store.append(sessions, [chunk(9)] * 8) == [chunk(i, 9) for i in range(8)]

    run(test)


def test_every_store_agrees_with_the_one_in_memory(run, fresh):
    rng, sessions = random.Random(0), [fresh() for _ in range(3)]

    async def test(store):
        reference, now, longest = MemoryStore(), 0, 0
        for _ in range(150):
            now += rng.choice([1] * 20 + [12, 12, -18, 180, -180])
            batch = rng.choices(sessions, k=4)
            chunks = [chunk(*range(now - rng.randint(1, 20), now)) for _ in batch]
            results = await store.append(batch, chunks)
            assert results == await reference.append(batch, chunks)
            longest = max(longest, *map(len, results))
        assert longest == HISTORY_BYTES

    run(test)


def test_a_record_is_swapped_only_if_it_is_unchanged(run, fresh):
    a, b = fresh(), fresh()

    async def test(store):
        assert await store.read_counted([a, b]) == [b"", b""]
        swapped = await store.swap_counted(
            [a, b, a], [b"", b"x", b""], [b"\0one", b"two", b"three"]
        )
        assert swapped == [True, False, False]
        assert await store.read_counted([a, b]) == [b"\0one", b""]

    run(test)


@pytest.mark.parametrize("bad", ["localhost:6379", "redis://:hunter2@a:port", "redis+sentinel://a"])
def test_a_bad_url_is_explained_and_not_repeated(bad):
    with pytest.raises(ForeviewError, match="must look like") as refused:
        RedisStore(bad)
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize("url", ["redis://a", "redis+cluster://a,b", "redis+sentinel://a,b/main"])
def test_an_unknown_option_is_named(url):
    with pytest.raises(ForeviewError, match="ssl_ca_cert'"):
        RedisStore(url + "?ssl_ca_cert=x")
