import asyncio
from time import perf_counter

import pytest

from service.batcher import MAX_WAIT_S, Batcher
from service.errors import Cause, Refusal
from service.job import Job


def job(session, cost=1, waited_s=0.0):
    future = asyncio.get_running_loop().create_future()
    return Job(session, None, None, cost, perf_counter() - waited_s, future)


def test_batches_are_bounded_by_cost_and_survive_faults_and_cancellations():
    batches = []

    async def answer(jobs):
        batches.append("".join(j.session for j in jobs))
        if "!" in batches[-1]:
            raise RuntimeError("a fault of ours")
        for j in jobs:
            j.finish(j.session.encode())

    async def test():
        batcher = Batcher(answer, lambda: 4)
        jobs = [job("a"), job("b"), job("c", cost=9), job("d"), job("!"), job("e")]
        for j in jobs:
            batcher.put(j)
        jobs[1].reply.cancel()
        running = asyncio.create_task(batcher.run())
        replies = await asyncio.gather(*(j.reply for j in jobs), return_exceptions=True)
        running.cancel()
        return replies

    a, _, c, d, failed, e = asyncio.run(test())
    assert batches == ["ab", "c", "d!e", "d", "!", "e"]
    assert (a, c, d, failed.cause, e) == (b"a", b"c", b"d", Cause.internal, b"e")


@pytest.mark.parametrize(
    ("queued", "waited_s", "refused"),
    [(15, 2 * MAX_WAIT_S, False), (25, -60, False), (25, 2 * MAX_WAIT_S, True), (80, -60, True)],
)
def test_posts_are_shed_by_waiting_time_and_at_a_bound(queued, waited_s, refused):
    async def test():
        batcher = Batcher(None, lambda: 10)
        for _ in range(queued):
            batcher.put(job("a", waited_s=waited_s))
        try:
            batcher.check_room()
        except Refusal as refusal:
            return dict(refusal.headers()) == {b"retry-after": b"1"}
        return False

    assert asyncio.run(test()) == refused
