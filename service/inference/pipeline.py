"""One batch, from poses to replies: poses → history → features → model → tiles → JSON."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from time import perf_counter
from typing import NamedTuple, Protocol, TypeVar

from model.arrays import Floats
from model.features import history, memory
from service.inference import replies
from service.inference.batcher import Job
from service.inference.memories import Memories
from service.inference.models import Models, ServingModel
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


class Observer(Protocol):
    """Whatever learns from answered posts."""

    def observe(self, batch: Answered) -> None:
        """Must be quick: keep what is needed, and do any real work later."""


class Pipeline:
    """Answers batches. With a `thread`, tiles and replies are worked out off the event loop."""

    def __init__(
        self,
        memories: Memories,
        models: Models,
        observers: Sequence[Observer],
        thread: Executor | None = None,
    ) -> None:
        self._memories, self._models = memories, models
        self._observers, self._thread = observers, thread

    async def answer(self, jobs: list[Job]) -> None:
        by_model: dict[tuple[Role, ServingModel], list[Job]] = defaultdict(list)
        for job in jobs:
            by_model[self._models.for_session(job.session)].append(job)
        for (role, model), own in by_model.items():
            await self._answer(own, role, model)

    async def _answer(self, jobs: list[Job], role: Role, model: ServingModel) -> None:
        watch = _Stopwatch()
        posts, queries = [job.post for job in jobs], [job.query for job in jobs]
        try:
            new = take_poses(posts)
        except BadPoses as bad:
            for index, error in bad.errors.items():
                jobs[index].fail(error)
            if good := [job for job in jobs if not job.reply.done()]:
                await self._answer(good, role, model)
            return
        chunks = new.chunks()
        watch.lap("poses")

        # Saliency needs no history, so it is gathered while Redis answers.
        appending = asyncio.create_task(self._memories.exchange(jobs, chunks))
        await asyncio.sleep(0)
        predictor, gathering = model.predictor, _Stopwatch()
        videos = predictor.saliency_inputs(queries)
        gathering.lap("saliency")
        try:
            stored, degraded = await appending, False
        except Unavailable:
            stored, degraded = chunks, True
            metrics.DEGRADED.inc(len(jobs))
        watch.lap("store")

        held = new.unpack(stored[: len(jobs)])
        trajectory_BH3, history_s = history.resample(
            *held, new.now_B, predictor.contract.history_samples
        )
        if degraded:
            memory_BDX = memory.blank(len(jobs))["means"]
        else:
            memory_BDX = self._memories.advance(jobs, stored[len(jobs) :], held, new)
        watch.lap("features")

        outputs = await _run(
            model.thread, lambda: predictor.run(trajectory_BH3, memory_BDX, videos)
        )
        watch.lap("model")

        def write_replies() -> list[tuple[list[int], list[bytes]]]:
            groups = predictor.answers(queries, videos, outputs)
            watch.lap("tiles")
            return [
                (answers.queries, replies.encode(answers, posts, history_s, model.name, degraded))
                for answers in groups
            ]

        for rows, texts in await _run(self._thread, write_replies):
            for row, text in zip(rows, texts, strict=True):
                jobs[row].finish(text)
        for job, length_s in zip(jobs, history_s.tolist(), strict=True):
            if job.post.windows == []:
                job.finish(replies.encode_empty(job.post, length_s, model.name, degraded))
        watch.lap("encode")

        future_F = predictor.contract.future_instants_s
        batch = Answered(jobs, role, new, trajectory_BH3, history_s, outputs[1], future_F)
        for observer in self._observers:
            # In the next turn of the loop, once the replies have left.
            asyncio.get_running_loop().call_soon(observer.observe, batch)


class _Stopwatch:
    """Times a batch's stages, one after the other."""

    def __init__(self) -> None:
        self._last = perf_counter()

    def lap(self, stage: str) -> None:
        last, self._last = self._last, perf_counter()
        metrics.STAGES[stage].observe(self._last - last)


async def _run(thread: Executor | None, work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(thread, work) if thread else work()
