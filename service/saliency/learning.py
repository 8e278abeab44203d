"""From answered posts to lessons, and from every replica's lessons to the cached maps."""

import asyncio
import math
import secrets
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from operator import itemgetter

import numpy as np
import orjson

from model.features import audience, history
from service import background
from service.inference.pipeline import Answered
from service.inference.poses import NewPoses
from service.saliency.cache import Videos
from service.saliency.counted_seconds import count_once
from service.saliency.journal import LOOK, Journal, Lesson
from service.saliency.own_looks import OwnLooks
from service.sessions import Store, Unavailable
from service.storage.archive import Archive
from service.telemetry import metrics

LEARN_EVERY_S = 0.1
SAVE_EVERY_S = 10.0
# Each step of learning holds up the posts for about a millisecond. Apart, the delays do not add up.
_BETWEEN_STEPS_S = 0.01
# Beyond these, posts teach nothing until the learner has caught up.
_MAX_POSTS = 20_000
_MAX_LOOKS = 5_000
# Unsaved looks of this weight are saved at once.
_SAVE_WEIGHT = 100_000

# Of a post: its session; its video, unless it teaches nothing; its position and rate; and the looks
# that the session has given. Keeping whole posts would push the model out of the processor's cache.
_Watching = tuple[str, str | None, float, float, Mapping[int, int]]
# By video: session, second and spot.
_Looks = dict[str, list[tuple[str, int, int]]]


class Learner:
    def __init__(self, store: Store, archive: Archive, videos: Videos) -> None:
        self._store, self._archive, self._videos = store, archive, videos
        self.own_looks = OwnLooks()
        self._replica, self._number = secrets.token_hex(8), 0
        self._watching: list[_Watching] = []
        self._poses: list[NewPoses] = []
        # Looks that await counting. By session, then by video and second: the spot.
        self._pending: dict[str, dict[tuple[str, int], int]] = defaultdict(dict)
        self._unsaved = Journal(kept_s=math.inf)
        self._saved_at = time.monotonic()
        self._learning = asyncio.Lock()

    def observe(self, batch: Answered) -> None:
        watching = [
            (job.session, video, post.position, post.rate, job.query.own_looks)
            for job in batch.jobs
            for post in [job.post]
            for video in [post.video if post.learn and post.rate else None]
        ]
        if len(self._watching) < _MAX_POSTS and any(map(itemgetter(1), watching)):
            self._poses.append(batch.new._replace(owner_N=batch.new.owner_N + len(self._watching)))
            self._watching += watching

    async def learn(self) -> None:
        # At shutdown, the last call waits for one that is under way.
        async with self._learning:
            await self._learn()

    async def _learn(self) -> None:
        self.own_looks.age()
        if self._watching:
            self._find_looks()
        if not self._pending:
            return
        # Without the store nobody knows who has been counted, so these looks are let go.
        with suppress(Unavailable):
            if looks := await self._count_once():
                self._number += 1
                message = self._replica, self._number, time.time(), looks
                self._unsaved.add(self._take_in(*message))
                metrics.LOOKS.inc(sum(map(len, looks.values())))
                await self._store.publish(orjson.dumps(message))

    async def listen(self) -> None:
        own = orjson.dumps([self._replica])[:-1]
        async for message in self._store.messages():
            try:
                if not message.startswith(own):
                    self._take_in(*orjson.loads(message))
            except Exception as error:
                background.report("learn", error)

    async def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at > SAVE_EVERY_S or self._unsaved.weight > _SAVE_WEIGHT:
            await self.save()

    async def save(self) -> None:
        self._saved_at = time.monotonic()
        if lessons := list(self._unsaved):
            await asyncio.to_thread(self._archive.save, lessons)
            self._unsaved.forget_through(lessons[-1].number)

    def _find_looks(self) -> None:
        sessions, videos, positions, rates, given = zip(*self._watching, strict=True)
        new = NewPoses(*map(np.concatenate, zip(*self._poses, strict=True)))
        self._watching, self._poses = [], []
        media_N = new.media_times(np.array(positions), np.array(rates))
        pose, second = audience.first_in_second(media_N, new.owner_N)
        # Every post's first look comes before any second one, so that a flood crowds nobody out.
        owner = new.owner_N[pose]
        order = np.argsort(np.arange(len(owner)) - owner.searchsorted(owner), kind="stable")
        pose, second = pose[order], second[order]
        spot = audience.quantise(*history.angles(new.poses_N.take(pose)))
        looks = zip(new.owner_N[pose].tolist(), second.tolist(), spot.tolist(), strict=True)
        fresh = (
            (post, at, look) for post, at, look in looks if videos[post] and at not in given[post]
        )
        for post, at, look in islice(fresh, _MAX_LOOKS):
            self._pending[sessions[post]].setdefault((videos[post], at), look)

    async def _count_once(self) -> _Looks:
        """The pending looks that no replica has counted. Those that lose a race stay pending."""
        pending, self._pending = self._pending, defaultdict(dict)
        sessions = list(pending)
        await asyncio.sleep(_BETWEEN_STEPS_S)
        notes = await self._store.read_notes(sessions)
        counted = list(map(count_once, notes, pending.values()))
        won = await self._store.swap_notes(sessions, notes, [note for note, _ in counted])
        await asyncio.sleep(_BETWEEN_STEPS_S)
        looks: _Looks = defaultdict(list)
        for (session, spots), (_, fresh), swapped in zip(
            pending.items(), counted, won, strict=True
        ):
            if not swapped:
                self._pending[session] = spots
                continue
            for video, second in fresh:
                # A flushed store has forgotten what this replica still knows.
                if second not in self.own_looks.of(session, video):
                    looks[video].append((session, second, spots[video, second]))
        return dict(looks)

    def _take_in(self, replica: str, number: int, at: float, looks: _Looks) -> Lesson:
        for video, found in looks.items():
            for session, second, spot in found:
                self.own_looks.add(session, video, second, spot)
        anonymous = {
            video: b"".join([LOOK.pack(second, spot) for _, second, spot in found])
            for video, found in looks.items()
        }
        lesson = Lesson(replica, number, at, anonymous)
        self._videos.take_in(lesson)
        return lesson
