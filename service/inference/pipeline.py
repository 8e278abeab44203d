"""One batch, from poses to replies: poses → history → features → model → tiles → JSON."""

import asyncio
from collections.abc import Sequence
from time import perf_counter
from typing import NamedTuple, Protocol

import numpy as np

from model.arrays import Floats
from model.features import history
from model.predictor import Predictor, Query, SaliencyInputs
from service.inference import replies
from service.inference.job import Job
from service.inference.models import Models
from service.inference.poses import BadPoses, NewPoses, take_poses
from service.sessions import Store, Unavailable
from service.telemetry import metrics


class Answered(NamedTuple):
    """A batch whose replies have gone out."""

    jobs: list[Job]
    new: NewPoses
    trajectory_BH3: Floats
    history_s: Floats
    direction_BF2: Floats
    future_F: tuple[float, ...]


class Observer(Protocol):
    def observe(self, batch: Answered) -> None:
        """Must be quick: take note here, and do any real work later."""


class _Stopwatch:
    def __init__(self) -> None:
        self._last = perf_counter()

    def lap(self, stage: str) -> None:
        last, self._last = self._last, perf_counter()
        metrics.STAGES[stage].observe(self._last - last)


class _LazyScene:
    def __init__(self, predictor: Predictor, queries: list[Query]) -> None:
        self._predictor, self._queries = predictor, queries
        self._scene: SaliencyInputs | None = None

    def __call__(self) -> SaliencyInputs:
        if self._scene is None:
            watch = _Stopwatch()
            self._scene = self._predictor.saliency_inputs(self._queries)
            watch.lap("saliency")
        return self._scene


class Pipeline:
    def __init__(self, store: Store, models: Models, observers: Sequence[Observer]) -> None:
        self._store = store
        self._models = models
        self._observers = observers

    async def answer(self, jobs: list[Job]) -> None:
        watch = _Stopwatch()
        posts = [job.post for job in jobs]
        try:
            new = take_poses(posts, [job.poses for job in jobs])
        except BadPoses as bad:
            for index, refusal in bad.refusals.items():
                jobs[index].refuse(refusal)
            if good := [job for index, job in enumerate(jobs) if index not in bad.refusals]:
                await self.answer(good)
            return
        chunks = new.chunks()
        watch.lap("poses")

        # The videos' side needs no history, so it is done while Redis answers.
        model, loop = self._models.current, asyncio.get_running_loop()
        predictor, queries = model.predictor, [job.query for job in jobs]
        scene = _LazyScene(predictor, queries)
        loop.call_soon(scene)
        try:
            histories = await self._store.append([job.session for job in jobs], chunks)
            degraded = False
        except Unavailable:
            histories, degraded = chunks, True
            metrics.DEGRADED.inc(len(jobs))
        scene()
        watch.lap("store")

        poses_N = np.frombuffer(b"".join(histories), history.POSE)
        owner_N = np.arange(len(jobs)).repeat([len(h) // poses_N.itemsize for h in histories])
        trajectory_BH3, history_s = history.resample(
            poses_N, owner_N, new.now_B, predictor.contract.history_samples
        )
        watch.lap("features")

        if model.thread is None:
            outputs = predictor.run(trajectory_BH3, scene())
        else:
            outputs = await loop.run_in_executor(
                model.thread, predictor.run, trajectory_BH3, scene()
            )
        watch.lap("model")
        groups = predictor.answers(queries, scene(), outputs)
        watch.lap("tiles")

        for answers in groups:
            texts = replies.encode(answers, posts, history_s, model.name, degraded)
            for index, text in zip(answers.queries, texts, strict=True):
                jobs[index].finish(text)
        watch.lap("encode")
        future_F = predictor.contract.future_instants_s
        batch = Answered(jobs, new, trajectory_BH3, history_s, outputs[1], future_F)
        for observer in self._observers:
            # In the next turn of the loop, once the replies have left.
            loop.call_soon(observer.observe, batch)
