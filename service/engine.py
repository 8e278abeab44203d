"""The running service: its parts wired together, and the one way in for a post."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import perf_counter

from model.features.saliency import Saliency
from model.formats.cube import CubeFolder
from model.predictor import Query
from model.tiles.tiling import Tiling, TilingKey, tiling_key
from model.tiles.windows import DEFAULT_WINDOWS_W2
from service import background, limits
from service.api.auth import Access
from service.api.bodies import check_size
from service.api.schema import Post, parse_post, per_tile
from service.errors import ApiError, Cause
from service.inference.batcher import Batcher
from service.inference.job import Client, Job
from service.inference.models import Models
from service.inference.pipeline import Observer, Pipeline
from service.inference.poses import lift_poses
from service.inference.tiling_cache import Tilings
from service.saliency.cache import Videos
from service.saliency.learning import LEARN_EVERY_S, Learner
from service.sessions.memory import MemoryStore
from service.sessions.redis import RedisStore
from service.settings import Settings
from service.storage.archive import Archive
from service.telemetry import metrics
from service.telemetry.live_accuracy import Scorer

_NO_SALIENCY = Saliency()
# What an ordinary post holds; a batch is bounded in such posts.
_USUAL_VALUES, _USUAL_POSES, _USUAL_WINDOWS = 1000, 64, 8


class Engine:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.access = Access(settings)
        self.models = Models(settings)
        self.cubes, self.archive = CubeFolder(settings.data), Archive(settings.data)
        self.videos = Videos(self.cubes, self.archive, settings.cache_mb * 2**20)
        self.draining = False
        self._store = RedisStore(settings.redis) if settings.redis else MemoryStore()
        self._tilings = Tilings()
        self._learner = Learner(self._store, self.archive, self.videos)
        observers: list[Observer] = [self._learner, Scorer()]
        self._recorder = None
        if settings.record:
            # Trace files need pyarrow, which a service that does not record need not load.
            from service.telemetry.recorder import Recorder

            limit = settings.record_mb * 2**20
            self._recorder = Recorder(settings.record, settings.record_part, limit, settings.salt)
            observers.append(self._recorder)
        pipeline = Pipeline(self._store, self.models, observers)
        self._batcher = Batcher(pipeline.answer, lambda: self.models.current.max_batch)
        self._waiting: set[asyncio.Task[None]] = set()
        self._cpu_s = 0.0

    def submit(self, session: str, body: bytes, token: bytes | None, client: Client) -> None:
        """The one way in for a post, whichever way it came. The client is told the outcome."""
        try:
            grant = self.access.grant(token)
            if self._batcher.is_full():
                return self._batcher.turn_away(client)
            check_size(len(body), limits.BODY_BYTES)
            if not 0 < len(session) <= limits.SESSION_ID_LENGTH or "/" in session:
                message = f"a session id has 1 to {limits.SESSION_ID_LENGTH} characters, and no /"
                raise ApiError(Cause.invalid, message, "id")
            post = parse_post(body)
            if grant:
                grant.check(session, post.video)
        except ApiError as refusal:
            return client.refuse(refusal)

        layout = post.layout
        keys = [tiling_key(post.kind, layout, post.fov)]
        if post.ladder:
            keys.append(tiling_key("share", layout, post.fov))
        tilings = [*filter(None, map(self._tilings.get, keys))]
        video = self.videos.get(post.video) if post.video else _NO_SALIENCY
        if video and len(tilings) == len(keys):
            return self._queue(session, post, tilings, video, client)
        task = asyncio.create_task(self._queue_when_ready(session, post, keys, client))
        self._waiting.add(task)
        return task.add_done_callback(self._waiting.discard)

    async def _queue_when_ready(
        self, session: str, post: Post, keys: list[TilingKey], client: Client
    ) -> None:
        """Whatever must be built or read keeps this post waiting, and no other."""
        try:
            tilings = [self._tilings.get(key) or await self._tilings.build(key) for key in keys]
            video = await self.videos.find(post.video) if post.video else _NO_SALIENCY
        except ApiError as refusal:
            return client.refuse(refusal)
        except Exception as error:
            background.report("load", error)
            return client.refuse(ApiError(Cause.internal, "the service failed on this post"))
        return self._queue(session, post, tilings, video, client)

    def _queue(
        self, session: str, post: Post, tilings: list[Tiling], video: Saliency, client: Client
    ) -> None:
        own_looks = self._learner.own_looks.of(session, post.video or "")
        plan_tiling = tilings[-1] if post.ladder else None
        query = Query(
            tilings[0], post.position, post.rate, post.windows, video, own_looks, plan_tiling
        )
        cost = _cost(post, tilings[0])
        self._batcher.put(Job(session, post, lift_poses(post), query, cost, perf_counter(), client))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        metrics.WORKERS.set(1)
        metrics.REDIS_UP.set(1)
        if isinstance(self._store, RedisStore):
            await self._store.start()
        work = [
            self._batcher.run(),
            self._learner.listen(),
            background.every(LEARN_EVERY_S, "learn", self._learner.learn),
            background.every(1, "save", self._learner.save_if_due),
            background.every(1, "watch", self.videos.watch),
            background.every(0.25, "watch", self._update_metrics),
            background.every(1, "model", self.models.follow),
        ]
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
            await background.attempt("save", self._learner.save)
            if self._recorder:
                await background.attempt("record", self._recorder.write_all)
            await self._store.close()
            self.videos.close()
            self._tilings.close()

    async def _update_metrics(self) -> None:
        metrics.flush()
        before, self._cpu_s = self._cpu_s, time.process_time()
        metrics.CPU_SECONDS.inc(self._cpu_s - before)


def _cost(post: Post, tiling: Tiling) -> int:
    windows = len(post.windows or DEFAULT_WINDOWS_W2)
    values = windows * tiling.count * (max(map(len, per_tile(post.ladder))) if post.ladder else 1)
    return 1 + values // _USUAL_VALUES + len(post.poses) // _USUAL_POSES + windows // _USUAL_WINDOWS
