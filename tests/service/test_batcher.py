import asyncio
from time import perf_counter

import pytest

from service.errors import Cause
from service.inference.batcher import MAX_WAIT_S, Batcher, Job


def job(session, cost=1, waited_s=0.0):
    return Job(session, None, b"", None, None, cost, perf_counter() - waited_s)


def test_batches_are_bounded_by_cost_and_a_fault_fails_only_its_post():
    batches = []

    async def answer(jobs):
        batches.append("".join(j.session for j in jobs))
        if "!" in batches[-1]:
            raise RuntimeError("a fault of ours")
        for j in jobs:
            j.finish(j.session.encode())

    async def test():
        batcher = Batcher(answer, lambda: 4)
        costs = zip("abcd!e", (1, 1, 9, 1, 1, 1), strict=True)
        replies = [batcher.put(job(name, cost)) for name, cost in costs]
        running = asyncio.create_task(batcher.run())
        outcomes = await asyncio.gather(*replies, return_exceptions=True)
        running.cancel()
        return outcomes

    outcomes = asyncio.run(test())
    assert batches == ["ab", "c", "d!e", "d", "!", "e"]
    assert outcomes.pop(4).cause is Cause.internal
    assert outcomes == [b"a", b"b", b"c", b"d", b"e"]


@pytest.mark.parametrize(
    ("each_turn", "sizes"),
    [([2, 3, 1], [6]), ([2, 0, 0, 3], [2, 3]), ([1, 0, 1], [1, 1]), ([5] * 3, [10, 5])],
)
def test_a_batch_grows_only_while_posts_keep_coming(each_turn, sizes, monkeypatch):
    monkeypatch.setattr("service.inference.batcher._GATHER_S", 60)
    batches = []

    async def answer(jobs):
        batches.append(len(jobs))

    async def test():
        batcher = Batcher(answer, lambda: 10)
        running = asyncio.create_task(batcher.run())
        for count in [*each_turn, *[0] * 9]:
            for _ in range(count):
                batcher.put(job("a"))
            await asyncio.sleep(0)
        running.cancel()

    asyncio.run(test())
    assert batches == sizes


@pytest.mark.parametrize(
    ("queued", "waited_s", "refused"),
    [(15, 2 * MAX_WAIT_S, False), (25, -60, False), (25, 2 * MAX_WAIT_S, True), (80, -60, True)],
)
def test_posts_are_shed_by_waiting_time_and_at_a_bound(queued, waited_s, refused):
    async def test():
        batcher = Batcher(None, lambda: 10)
        for _ in range(queued):
            batcher.put(job("a", waited_s=waited_s))
        return batcher.is_full()

    assert asyncio.run(test()) == refused


@pytest.mark.parametrize(
    ("queued", "held_s", "refused_by_batch"),
    [(4, 60, [0, 4, 8, 9]), (2, 60, [0, 4]), (3, -1, [0, 9, 9])],
)
def test_four_refusals_leave_for_each_answer_and_none_is_left_behind(
    queued, held_s, refused_by_batch, monkeypatch
):
    monkeypatch.setattr("service.inference.batcher._HELD_S", held_s)
    refusals, seen = [], []

    async def answer(jobs):
        seen.append(sum(refusal.done() for refusal in refusals))
        jobs[0].finish(b"")

    async def test():
        batcher = Batcher(answer, lambda: 1)
        replies = [batcher.put(job("a")) for _ in range(queued)]
        refusals.extend(asyncio.create_task(batcher.turn_away()) for _ in range(9))
        running = asyncio.create_task(batcher.run())
        outcomes = await asyncio.gather(*refusals, *replies, return_exceptions=True)
        running.cancel()
        return [error.headers() for error in outcomes[:9]]

    assert asyncio.run(test()) == [{"retry-after": "1"}] * 9
    assert seen == refused_by_batch


def test_a_post_that_nobody_waits_for_any_more_harms_no_other():
    async def answer(jobs):
        for j in jobs:
            j.finish(j.session.encode())

    async def test():
        batcher = Batcher(answer, lambda: 10)
        gone, waiting = batcher.put(job("a")), batcher.put(job("b"))
        gone.cancel()
        running = asyncio.create_task(batcher.run())
        assert await waiting == b"b"
        running.cancel()

    asyncio.run(test())
