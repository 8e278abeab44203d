"""A bounded queue, drained in batches. There is no timer: a batch is what has come by then."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import NoReturn

from model.predictor import Query
from service.api.schema import Post
from service.errors import ApiError, Cause
from service.inference.models import ServingModel
from service.storage.deployments import Role
from service.telemetry import metrics

log = logging.getLogger("foreview.batcher")

# Posts are refused once there is a backlog and its oldest has waited this long.
MAX_WAIT_S = 0.05
# In batches: what counts as a backlog, and what is never exceeded.
_BACKLOG, _FULL = 2, 8
# A busy loop always has more posts coming, so a batch waits no longer than this for them.
_GATHER_S = 0.004
# This many posts may always wait, whatever they cost.
_MIN_BACKLOG = 8
# A refusal costs up to half as much as an answer. With only this many let out for each answer,
# answers keep a share of the core however many clients flood it.
_REFUSALS_AN_ANSWER = 4
# No refusal is held for much longer than this.
_HELD_S = 1.0


@dataclass(slots=True)
class Job:
    """One post on its way through the service."""

    session: str
    post: Post
    poses: bytes  # the post's, moved here by `poses.pack`
    query: Query
    serving: tuple[Role, ServingModel]
    cost: int  # in ordinary posts
    queued_at: float = field(default_factory=perf_counter)
    reply: asyncio.Future[bytes] = field(default_factory=asyncio.Future)

    def finish(self, reply: bytes) -> None:
        if not self.reply.done():  # it is cancelled if nobody waits any more
            self.reply.set_result(reply)

    def fail(self, error: ApiError) -> None:
        if not self.reply.done():
            self.reply.set_exception(error)


class Batcher:
    """Hands jobs to `answer` in order of arrival, in batches that cost at most `max_cost()`."""

    def __init__(self, answer: Callable[[list[Job]], Awaitable[None]], max_cost: Callable[[], int]):
        self._answer = answer
        self._max_cost = max_cost
        self._queue: deque[Job] = deque()
        self._cost = 0
        self._arrived = asyncio.Event()
        self._refusals: deque[tuple[float, asyncio.Event]] = deque()

    def is_full(self) -> bool:
        if len(self._queue) < _MIN_BACKLOG:
            return False
        batches = self._cost / self._max_cost()
        return batches >= _FULL or (
            batches >= _BACKLOG and perf_counter() - self._queue[0].queued_at > MAX_WAIT_S
        )

    async def turn_away(self) -> NoReturn:
        """Refuses a post in its turn, or clients that retry at once would take the whole core."""
        self._refusals.append((perf_counter(), turn := asyncio.Event()))
        await turn.wait()
        raise ApiError(Cause.overloaded, "more posts are waiting than can be answered in time")

    def put(self, job: Job) -> asyncio.Future[bytes]:
        if not self._queue:
            self._arrived.set()
        self._queue.append(job)
        self._cost += job.cost
        return job.reply

    async def run(self) -> None:
        while True:
            await self._arrived.wait()
            await self._gather()
            jobs = self._take()
            try:
                await self._answer(jobs)
            except Exception:
                log.exception("a batch failed; its posts will be tried one by one")
                await self._answer_singly(jobs)
            self._release_refusals(_REFUSALS_AN_ANSWER * len(jobs))
            # Lets the replies out, even if nothing above had to wait.
            await asyncio.sleep(0)

    async def _gather(self) -> None:
        """Reads on while the sockets have posts waiting, since a fuller batch costs less a post."""
        before, until = 1, perf_counter() + _GATHER_S
        while before < self._cost < self._max_cost() and perf_counter() < until:
            before = self._cost
            # One turn of the loop reads a post, and the next one queues it.
            await asyncio.sleep(0)
            await asyncio.sleep(0)

    def _take(self) -> list[Job]:
        jobs, room = [self._queue.popleft()], self._max_cost()
        cost = jobs[0].cost
        while self._queue and cost + self._queue[0].cost <= room:
            cost += self._queue[0].cost
            jobs.append(self._queue.popleft())
        self._cost -= cost
        if not self._queue:
            self._arrived.clear()
        metrics.QUEUE_DEPTH.set(len(self._queue))
        metrics.BATCH_SIZE.observe(len(jobs))
        metrics.STAGES["queue"].observe(perf_counter() - jobs[0].queued_at)
        return jobs

    def _release_refusals(self, count: int) -> None:
        """So many, and any that are overdue. If no batch is to follow, all of them."""
        overdue = perf_counter() - _HELD_S
        while self._refusals and (count > 0 or self._refusals[0][0] < overdue or not self._queue):
            self._refusals.popleft()[1].set()
            count -= 1

    async def _answer_singly(self, jobs: list[Job]) -> None:
        """So that a post which trips a fault of ours fails alone."""
        for job in jobs:
            try:
                if not job.reply.done():
                    await self._answer([job])
            except Exception:
                job.fail(ApiError(Cause.internal, "the service failed on this post"))
