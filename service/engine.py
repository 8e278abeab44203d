"""The running service: its parts wired together, and the one way in for a post."""

import asyncio
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from model.features.saliency import LOOK_BACK_S
from model.predictor import Query
from model.tiles.tiling import TilingKey, tiling_key
from service import background, limits
from service.api.auth import Auth
from service.api.parsing import parse_post
from service.api.schema import Post
from service.errors import ApiError, Cause
from service.inference import admission, poses
from service.inference.batcher import Batcher, Job
from service.inference.memories import Memories
from service.inference.models import Models, ServingModel
from service.inference.pipeline import Observer, Pipeline, time_stages
from service.inference.tiling_cache import TilingCache
from service.inference.warm_up import warm_up
from service.saliency import DEMO_VIDEOS
from service.saliency.cache import NO_SALIENCY, SaliencyCache
from service.saliency.learning import LEARN_EVERY_S, Learner
from service.saliency.writer import SAVE_EVERY_S, CountWriter
from service.sessions.memory import MemoryStore
from service.sessions.redis import RedisStore
from service.settings import Settings
from service.storage.audiences import Second
from service.storage.deployments import Deployments
from service.storage.migration import open_database
from service.telemetry import metrics
from service.telemetry.live_accuracy import Scorer

_DEMO_BYTES, _DEMO_SECONDS = 2**20, 3600
_LAST_SAVE_S = 10


class Engine:
    """Everything that a worker holds. Routes call `predict`; the app's lifespan is `running`."""

    def __init__(self, settings: Settings, demo_folder: Path) -> None:
        self.settings = settings
        self.auth = Auth(settings)
        self.database, demo = open_database(settings.storage), open_database(demo_folder)
        self.models = Models(settings, Deployments(self.database))
        self._cache = SaliencyCache(self.database, settings.cache_mb * 2**20)
        self.writer = CountWriter(self.database, settings.audience_hours * 3600)
        self._demo_cache = SaliencyCache(demo, _DEMO_BYTES)
        self._demo_writer = CountWriter(demo, _DEMO_SECONDS)
        self.draining = False
        self._store = RedisStore(settings.redis) if settings.redis else MemoryStore()
        self._memories = Memories(self._store)
        self._tilings = TilingCache()
        self._learner = Learner(self._store, self._count)
        observers: list[Observer] = [time_stages, self._learner.observe, Scorer().observe]
        self._recorder = None
        if settings.record:
            # Trace files need pyarrow, which a service that does not record need not load.
            from service.telemetry.recorder import Recorder

            limit = settings.record_mb * 2**20
            self._recorder = Recorder(settings.record, settings.record_part, limit, settings.salt)
            observers.append(self._recorder.observe)
        # Costly posts have a queue and a thread of their own, so that they delay only each other.
        self._ordinary, self._costly = (
            Batcher(
                Pipeline(self._memories, observers, thread).answer,
                self.models.max_batch,
            )
            for thread in (None, ThreadPoolExecutor(1, "costly-posts"))
        )

    async def predict(self, session: str, body: bytes, token: str | None, transport: str) -> bytes:
        """The reply to a post, whichever way it came. Raises `ApiError` if it is refused."""
        arrived, grant = time.perf_counter(), self.auth.grant(token)
        if self._ordinary.is_full():
            await self._ordinary.turn_away()  # before any work is spent on the post
        if not 0 < len(session) <= limits.SESSION_ID_LENGTH or "/" in session:
            message = f"a session id has 1 to {limits.SESSION_ID_LENGTH} characters, and no /"
            raise ApiError(Cause.invalid, message, "id")
        post = parse_post(body)
        if grant:
            grant.check(session, post.video)

        role, model = self.models.for_session(session)
        query = await self._query(post, model)
        cost = admission.cost(post, query.tiling.count)
        batcher = self._ordinary if cost <= admission.MAX_ORDINARY_COST else self._costly
        if batcher is self._costly and batcher.is_full():
            await batcher.turn_away()
        job = Job(session, post, poses.pack(post.poses), query, (role, model), cost)
        # Freed now, their memory is still in the CPU's cache when the next post is parsed into it.
        post.poses.clear()
        reply = await batcher.put(job)
        metrics.REQUEST_SECONDS[transport, role].observe(time.perf_counter() - arrived)
        return reply

    async def _query(self, post: Post, model: ServingModel) -> Query:
        """Building a tiling or reading a video keeps only this post waiting."""
        layout, fov, frame = post.layout, post.upright_fov, post.frame
        keys = [tiling_key("share", layout, fov, frame)] if post.ladder else []
        if post.tiles or not keys:
            keys.insert(0, tiling_key(post.kind, layout, fov, frame))
        tilings = [*filter(None, map(self._tilings.get, keys))]
        if len(tilings) < len(keys):
            tilings = await self._tilings.find(keys)
        video = NO_SALIENCY
        if post.video:
            video = await self.cache_for(post.video).find(post.video, _spans(post, model))
        plan_tiling = tilings[-1] if post.ladder else None
        return Query(tilings[0], post.position, post.rate, post.windows, video, plan_tiling)

    def cache_for(self, video: str) -> SaliencyCache:
        return self._demo_cache if video in DEMO_VIDEOS else self._cache

    def _count(self, second: Second, look: int) -> None:
        (self._demo_writer if second[0] in DEMO_VIDEOS else self.writer).count(second, look)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await warm_up(self.models.current, *await self._tilings.find([TilingKey()]))
        metrics.WORKERS.set(1)
        metrics.REDIS_UP.set(1)
        if isinstance(self._store, RedisStore):
            await self._store.start()
        work = [
            self._ordinary.run(),
            self._costly.run(),
            self._memories.save_when_idle(),
            self._cache.run(),
            self._demo_cache.run(),
            background.every(LEARN_EVERY_S, "learn", self._learner.learn),
            self._update_metrics(),
            background.every(1, "model", self.models.follow),
        ]
        for writer in (self.writer, self._demo_writer):
            work.append(background.every(SAVE_EVERY_S, "save", writer.save))
            work.append(background.every(20, "evict", writer.evict))
        if self._recorder:
            work.append(background.every(LEARN_EVERY_S, "record", self._recorder.sort))
            work.append(background.every(1, "record", self._recorder.write_if_due))
        tasks = list(map(asyncio.create_task, work))
        try:
            yield
        finally:
            await background.attempt("learn", self._learner.learn)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            with suppress(TimeoutError):
                async with asyncio.timeout(_LAST_SAVE_S):
                    await self.writer.save_all()
            if self._recorder:
                await background.attempt("record", self._recorder.write_all)
            await self._store.close()
            self._tilings.close()

    async def _update_metrics(self) -> None:
        cpu_s = 0.0
        while True:
            metrics.CACHE_BYTES["saliency"].set(self._cache.nbytes)
            before_s, cpu_s = cpu_s, time.process_time()
            metrics.CPU_SECONDS.inc(cpu_s - before_s)
            await asyncio.sleep(0.25)


def _spans(post: Post, model: ServingModel) -> list[tuple[float, float]]:
    """The media time whose maps the predictor will read for a post."""
    instants, rate = model.predictor.contract.saliency_instants_s, post.rate or 1
    first = post.position + rate * instants[0] - LOOK_BACK_S - 1
    last = post.position + rate * instants[-1] + 1
    far = [(start - LOOK_BACK_S - 1, end + 1) for start, end in post.windows or () if end > last]
    return [(first, last), *far]
