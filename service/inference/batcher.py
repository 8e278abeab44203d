"""A bounded queue, drained in batches. There is no timer: a batch is what has come by then."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from time import perf_counter

from service.errors import ApiError, Cause
from service.inference.job import Client, Job
from service.telemetry import metrics

log = logging.getLogger("foreview.batcher")

# Posts are refused once there is a backlog and its oldest has waited this long.
MAX_WAIT_S = 0.05
# In batches: what counts as a backlog, and what is never exceeded.
_BACKLOG, _FULL = 2, 8
_MIN_BACKLOG = 8


class Batcher:
    def __init__(self, answer: Callable[[list[Job]], Awaitable[None]], max_cost: Callable[[], int]):
        self._answer = answer
        self._max_cost = max_cost
        self._queue: deque[Job] = deque()
        self._cost = 0
        self._turned_away: list[Client] = []
        self._arrived = asyncio.Event()

    def is_full(self) -> bool:
        """Ask before any work is spent on a post."""
        if self._cost < _MIN_BACKLOG:
            return False
        batches = self._cost / self._max_cost()
        return batches >= _FULL or (
            batches >= _BACKLOG and perf_counter() - self._queue[0].queued_at > MAX_WAIT_S
        )

    def turn_away(self, client: Client) -> None:
        """Refuses a post once there is room again. Retries at once would crowd out all answers."""
        self._turned_away.append(client)

    def put(self, job: Job) -> None:
        if not self._queue:
            self._arrived.set()
        self._queue.append(job)
        self._cost += job.cost

    async def run(self) -> None:
        while True:
            await self._arrived.wait()
            await self._gather()
            jobs = self._take()
            has_room = not self.is_full()
            try:
                await self._answer(jobs)
            except Exception:
                log.exception("a batch failed; its posts will be tried one by one")
                await self._answer_singly(jobs)
            if has_room and self._turned_away:
                self._refuse_turned_away()
            # Lets the replies out, even if nothing above had to wait.
            await asyncio.sleep(0)

    async def _gather(self) -> None:
        """Reads on while the sockets have posts waiting, since a fuller batch costs less a post."""
        before = 1
        while before < self._cost < self._max_cost():
            before = self._cost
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

    def _refuse_turned_away(self) -> None:
        refusal = ApiError(Cause.overloaded, "more posts are waiting than can be answered in time")
        clients, self._turned_away = self._turned_away, []
        for client in clients:
            client.refuse(refusal)

    async def _answer_singly(self, jobs: list[Job]) -> None:
        """So that a post which trips a fault of ours fails alone."""
        for job in jobs:
            try:
                if job.client:
                    await self._answer([job])
            except Exception:
                job.refuse(ApiError(Cause.internal, "the service failed on this post"))
