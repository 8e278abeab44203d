"""From answered posts to looks: one a second for each session, with its random error."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import islice, pairwise
from operator import itemgetter

import numpy as np

from model.features import audience, history
from service.inference.pipeline import Answered
from service.inference.poses import NewPoses
from service.saliency.counted_seconds import count_once, secret_of
from service.sessions import Store, Unavailable
from service.storage.audiences import Second
from service.telemetry import metrics

LEARN_EVERY_S = 0.1
# A post teaches only its last few seconds of media time, which is a long segment's worth.
_TAUGHT_S = 8
# Beyond these in one round, posts teach nothing.
_MAX_POSTS, _MAX_LOOKS = 20_000, 5_000
_REMEMBERED_SESSIONS = 50_000


class Learner:
    """Watches batches, and gives `count` each look that no replica has counted before."""

    def __init__(self, store: Store, count: Callable[[Second, int], None]) -> None:
        self._store, self._count = store, count
        self._rng = np.random.default_rng()
        # Of each post: its session; its video, unless it teaches nothing; its position and rate.
        self._posts: list[tuple[str, str | None, float, float]] = []
        self._poses: list[NewPoses] = []
        # The yaw and pitch that await counting, by session and second.
        self._pending: dict[str, dict[Second, tuple[float, float]]] = defaultdict(dict)
        # Most posts are in the same second as the one before, and the store need not hear of those.
        self._last_second: dict[str, Second] = {}
        self._learning = asyncio.Lock()

    def observe(self, batch: Answered) -> None:
        posts = [
            (
                job.session,
                post.video if post.learn and post.rate else None,
                post.position,
                post.rate,
            )
            for job in batch.jobs
            for post in [job.post]
        ]
        if len(self._posts) < _MAX_POSTS and any(map(itemgetter(1), posts)):
            self._poses.append(batch.new)
            self._posts += posts

    async def learn(self) -> None:
        # At shutdown, the last call waits for one that is under way.
        async with self._learning:
            if self._posts:
                self._find_directions()
            # Without the store nobody knows who has been counted, so these looks are let go.
            with suppress(Unavailable):
                if self._pending:
                    await self._count_once()

    def _find_directions(self) -> None:
        sessions, videos, positions, rates = zip(*self._posts, strict=True)
        batches, self._posts, self._poses = self._poses, [], []
        poses_N = np.frombuffer(b"".join([new.poses_N.tobytes() for new in batches]), history.POSE)
        now_B, position_B = np.concatenate([new.now_B for new in batches]), np.array(positions)
        counts = [end - start for new in batches for start, end in pairwise(new.start_B.tolist())]
        owner_N = np.arange(len(counts)).repeat(counts)
        media_N = position_B[owner_N] - np.array(rates)[owner_N] * (now_B[owner_N] - poses_N["t"])
        pose, second = audience.first_in_second(media_N, owner_N)
        owner = owner_N[pose]
        (recent,) = np.nonzero(second > position_B[owner] - _TAUGHT_S)
        pose, second, owner = pose[recent], second[recent], owner[recent]

        # Every post's first look comes before any second one, so that a flood crowds nobody out.
        order = np.argsort(np.arange(len(owner)) - owner.searchsorted(owner), kind="stable")
        columns = (owner, second, *history.angles(poses_N.take(pose)))
        looks = zip(*(column[order].tolist() for column in columns), strict=True)
        fresh = (
            (sessions[post], key, yaw, pitch)
            for post, at, yaw, pitch in looks
            if videos[post] and self._last_second.get(sessions[post]) != (key := (videos[post], at))
        )
        if len(self._last_second) > _REMEMBERED_SESSIONS:
            self._last_second.clear()
        for session, key, yaw, pitch in islice(fresh, _MAX_LOOKS):
            self._pending[session].setdefault(key, (yaw, pitch))
            self._last_second[session] = key

    async def _count_once(self) -> None:
        """A session whose record another replica changes meanwhile stays pending."""
        pending, self._pending = self._pending, defaultdict(dict)
        sessions = list(pending)
        records = await self._store.read_counted(sessions)
        counted = list(map(count_once, records, pending.values()))
        won = await self._store.swap_counted(sessions, records, [record for record, _ in counted])

        seconds: list[Second] = []
        angles: list[tuple[float, float]] = []
        secrets: list[int] = []
        for session, (record, fresh), swapped in zip(sessions, counted, won, strict=True):
            if swapped:
                seconds += fresh
                angles += map(pending[session].__getitem__, fresh)
                secrets += [secret_of(record)] * len(fresh)
            else:
                self._pending[session] = pending[session]
        yaw_N, pitch_N = np.reshape(angles, (-1, 2)).T
        second_N, secret_N = np.array([at for _, at in seconds]), np.array(secrets, np.uint64)
        look_N = audience.noisy_looks(yaw_N, pitch_N, second_N, secret_N, self._rng)
        for second, look in zip(seconds, look_N.tolist(), strict=True):
            self._count(second, look)
        metrics.LOOKS.inc(len(seconds))
