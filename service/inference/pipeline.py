"""One batch, from poses to replies: poses → history → features → model → tiles → JSON."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import cache
from time import perf_counter
from typing import NamedTuple, TypeAlias, TypeVar

from model.arrays import Floats
from model.features import history, memory
from service.inference import replies
from service.inference.batcher import Job
from service.inference.memories import Memories
from service.inference.models import ServingModel
from service.inference.poses import BadPoses, NewPoses, take_poses
from service.sessions import Unavailable
from service.storage.deployments import Role
from service.telemetry import metrics

T = TypeVar("T")


class Answered(NamedTuple):
    """A batch whose replies have gone out."""

    jobs: list[Job]
    role: Role  # of the model that answered
    new: NewPoses
    trajectory_BH3: Floats
    history_s: Floats
    direction_BF2: Floats
    future_F: tuple[float, ...]
    stage_s: dict[str, float]


# Learns from answered posts. It must be quick: keep what is needed, and do any real work later.
Observer: TypeAlias = Callable[[Answered], None]


def time_stages(batch: Answered) -> None:
    for stage, seconds in batch.stage_s.items():
        metrics.STAGES[stage].observe(seconds)


class Pipeline:
    """Answers batches. With a `thread`, tiles and replies are worked out off the event loop."""

    def __init__(
        self, memories: Memories, observers: Sequence[Observer], thread: Executor | None = None
    ) -> None:
        self._memories, self._observers, self._thread = memories, observers, thread

    async def answer(self, jobs: list[Job]) -> None:
        by_model: dict[tuple[Role, ServingModel], list[Job]] = defaultdict(list)
        for job in jobs:
            by_model[job.serving].append(job)
        for (role, model), own in by_model.items():
            await self._answer(own, role, model)

    async def _answer(self, jobs: list[Job], role: Role, model: ServingModel) -> None:
        watch = _Stopwatch()
        posts, queries = [job.post for job in jobs], [job.query for job in jobs]
        try:
            new = take_poses(jobs)
        except BadPoses as bad:
            for index, error in bad.errors.items():
                jobs[index].fail(error)
            if good := [job for job in jobs if not job.reply.done()]:
                await self._answer(good, role, model)
            return
        chunks = new.chunks()
        watch.lap("poses")

        # Saliency needs no history, so the loop gathers it if it has to wait for the store.
        predictor, loop = model.predictor, asyncio.get_running_loop()
        gather_saliency = cache(lambda: watch.time("saliency", predictor.saliency_inputs, queries))
        loop.call_soon(gather_saliency)
        try:
            stored, degraded = await self._memories.exchange(jobs, chunks), False
        except Unavailable:
            stored, degraded = chunks, True
            metrics.DEGRADED.inc(len(jobs))
        watch.lap("store")

        videos = gather_saliency()
        # A long post holds more than the store keeps.
        held = new.unpack([max(both, key=len) for both in zip(stored, chunks, strict=False)])
        trajectory_BH3, history_s = history.resample(
            *held, new.now_B, predictor.contract.history_samples
        )
        if degraded:
            memory_BDX = memory.blank(len(jobs))["means"]
        else:
            memory_BDX = self._memories.advance(jobs, stored[len(jobs) :], held, new.now_B)
        watch.lap("features")

        outputs = await _run(
            model.thread, lambda: predictor.run(trajectory_BH3, memory_BDX, videos)
        )
        watch.lap("model")

        def write_replies() -> list[bytes]:
            groups = predictor.answers(queries, videos, outputs)
            watch.lap("tiles")
            drafts = [
                replies.begin(post, model.name, length_s, degraded)
                for post, length_s in zip(posts, history_s.tolist(), strict=True)
            ]
            for answers in groups:
                rows = answers.queries
                replies.add_windows(answers, [posts[r] for r in rows], [drafts[r] for r in rows])
            return list(map(replies.encode, drafts))

        for job, text in zip(jobs, await _run(self._thread, write_replies), strict=True):
            job.finish(text)
        watch.lap("encode")

        future_F = predictor.contract.future_instants_s
        batch = Answered(
            jobs, role, new, trajectory_BH3, history_s, outputs[1], future_F, watch.times
        )
        for observe in self._observers:
            # In the next turn of the loop, once the replies have left.
            loop.call_soon(observe, batch)


class _Stopwatch:
    """Times a batch's stages."""

    def __init__(self) -> None:
        self.times: dict[str, float] = {}
        self._last = perf_counter()

    def lap(self, stage: str) -> None:
        """Ends a stage that began when the one before it ended."""
        last, self._last = self._last, perf_counter()
        self.times[stage] = self._last - last

    def time(self, stage: str, work: Callable[..., T], *arguments: object) -> T:
        """Runs a stage in the middle of another, whose time it is taken off."""
        began, result = perf_counter(), work(*arguments)
        self.times[stage] = perf_counter() - began
        self._last += self.times[stage]
        return result


async def _run(thread: Executor | None, work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(thread, work) if thread else work()
