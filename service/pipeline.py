"""One batch, from poses to replies: poses → history → features → model → tiles → JSON."""

import asyncio
from collections.abc import Sequence
from time import perf_counter
from typing import Protocol

import numpy as np

from model import history
from model.arrays import Floats
from model.predictor import Answers, Query
from service import metrics, replies
from service.intake import BadPoses, NewPoses, take_poses
from service.job import Job
from service.models import Models, ServingModel
from service.store import Store, Unavailable


class Observer(Protocol):
    def observe(self, jobs: list[Job], new: NewPoses, trajectory_BH3: Floats) -> None:
        """Is shown each answered batch. It must only take note, and do its work later."""


class _Stopwatch:
    def __init__(self) -> None:
        self._last = perf_counter()

    def lap(self, stage: str) -> None:
        last, self._last = self._last, perf_counter()
        metrics.STAGES[stage].observe(self._last - last)


class Pipeline:
    def __init__(self, store: Store, models: Models, observers: Sequence[Observer]) -> None:
        self._store = store
        self._models = models
        self._observers = observers

    async def answer(self, jobs: list[Job]) -> None:
        watch = _Stopwatch()
        posts = [job.post for job in jobs]
        try:
            new = take_poses(posts)
        except BadPoses as bad:
            for index, refusal in bad.refusals.items():
                jobs[index].refuse(refusal)
            if good := [job for index, job in enumerate(jobs) if index not in bad.refusals]:
                await self.answer(good)
            return
        chunks = new.chunks()
        watch.lap("poses")

        try:
            histories = await self._store.append([job.session for job in jobs], chunks)
            degraded = False
        except Unavailable:
            histories, degraded = chunks, True
            metrics.DEGRADED.inc(len(jobs))
        watch.lap("store")

        model = self._models.current
        poses_N = np.frombuffer(b"".join(histories), history.POSE)
        owner_N = np.arange(len(jobs)).repeat([len(h) // poses_N.itemsize for h in histories])
        trajectory_BH3, history_s = history.resample(
            poses_N, owner_N, new.now_B, model.predictor.contract.history_samples
        )
        queries = [job.query for job in jobs]
        for answers in await _predict(model, trajectory_BH3, queries, watch):
            texts = replies.encode(answers, posts, history_s, model.name, degraded)
            for index, text in zip(answers.queries, texts, strict=True):
                jobs[index].finish(text)
        watch.lap("encode")
        for observer in self._observers:
            observer.observe(jobs, new, trajectory_BH3)


async def _predict(
    model: ServingModel, trajectory_BH3: Floats, queries: list[Query], watch: _Stopwatch
) -> list[Answers]:
    """`Predictor.predict`, with a lap between its steps and a slow model off the loop."""
    features = model.predictor.features(trajectory_BH3, queries)
    watch.lap("features")
    run = model.predictor.runner.run
    if model.thread is None:
        outputs = run(features.inputs)
    else:
        outputs = await asyncio.get_running_loop().run_in_executor(model.thread, run, features.inputs)
    watch.lap("model")
    answers = model.predictor.answers(queries, features, outputs)
    watch.lap("tiles")
    return answers
