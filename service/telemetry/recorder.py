"""`--record`: a sample of sessions, written as trace files under random viewer names."""

import asyncio
import hashlib
import logging
import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from model.arrays import Records
from model.features import history
from model.formats.trace import MAX_GAP_S, write_traces
from model.sphere import angles_quaternion
from service.api.schema import Post
from service.inference.pipeline import Answered
from service.saliency import DEMO_VIDEOS

log = logging.getLogger("foreview.record")

SET_NAME = "recorded"
_WRITE_EVERY_S = 30.0
_IDLE_S = 5.0
# Media time that strays this far from the player's clock has been sought, paused or stalled.
_DRIFT_S = 0.25
_SHORTEST_S, _LONGEST_S = 1.0, 300.0
_MAX_SESSIONS, _MAX_POSES = 1000, 2_000_000
# No file takes more than this for a pose.
_BYTES_A_POSE = 40


@dataclass
class _Take:
    """An unbroken run of playback. Its poses are on the player's clock."""

    video: str | None
    viewer: str
    media_offset_s: float
    first: float
    last: float = -np.inf
    heard_at: float = 0.0
    poses: bytearray = field(default_factory=bytearray)

    def continues(self, post: Post, poses_N: Records) -> bool:
        t_N = poses_N["t"]
        return (
            post.video == self.video
            and post.rate == 1
            and (
                post.video is None or abs(post.position - t_N[-1] - self.media_offset_s) < _DRIFT_S
            )
            and self.last - history.STEP_S <= t_N[-1]
            and t_N[0] <= self.last + MAX_GAP_S
            and self.last - self.first < _LONGEST_S
        )


class Recorder:
    """Watches batches, and writes the chosen sessions' poses to a folder."""

    def __init__(self, folder: Path, part: float, max_bytes: int, salt: bytes) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._part, self._max_bytes, self._salt = folder, part, max_bytes, salt
        self._batches: list[Answered] = []
        self._open: dict[str, _Take] = {}
        self._ended: list[_Take] = []
        self._poses = 0
        self._written_at = time.monotonic()
        self._full = False

    def observe(self, batch: Answered) -> None:
        self._batches.append(batch)

    async def sort(self) -> None:
        """Files the poses that have come in under their takes."""
        batches, self._batches = self._batches, []
        for batch in batches:
            for row, job in enumerate(batch.jobs):
                digest = hashlib.blake2b(
                    job.session.encode(), key=self._salt, digest_size=12
                ).digest()
                if int.from_bytes(digest[:4]) < self._part * 2**32:
                    poses_N = batch.new.poses_N[slice(*batch.new.start_B[row : row + 2])].copy()
                    self._add(digest[4:].hex(), job.post, poses_N)

    async def write_if_due(self) -> None:
        now = time.monotonic()
        for viewer in [v for v, take in self._open.items() if now - take.heard_at > _IDLE_S]:
            self._end(viewer)
        if self._poses >= _MAX_POSES:
            await self.write_all()
        elif now - self._written_at > _WRITE_EVERY_S:
            await self._write_ended()

    async def write_all(self) -> None:
        await self.sort()
        for viewer in list(self._open):
            self._end(viewer)
        await self._write_ended()

    def _add(self, viewer: str, post: Post, poses_N: Records) -> None:
        take, now = self._open.get(viewer), poses_N["t"][-1]
        if take and not (post.learn and take.continues(post, poses_N)):
            self._end(viewer)
            # Some of this post's poses may be from before the break, so only its newest is sure.
            take, poses_N = None, poses_N[-1:]
        if take is None:
            watching = post.learn and post.rate == 1 and post.video not in DEMO_VIDEOS
            if not watching or len(self._open) >= _MAX_SESSIONS:
                return
            first = poses_N["t"][0]
            offset_s = post.position - now if post.video else -first
            take = self._open[viewer] = _Take(post.video, viewer, offset_s, first)
        poses_N = poses_N.compress(poses_N["t"] > take.last)
        take.poses += poses_N.tobytes()
        take.last, take.heard_at = max(take.last, now), time.monotonic()
        self._poses += len(poses_N)

    def _end(self, viewer: str) -> None:
        take = self._open.pop(viewer)
        if take.last - take.first >= _SHORTEST_S:
            self._ended.append(take)
        else:
            self._poses -= len(take.poses) // history.POSE.itemsize

    async def _write_ended(self) -> None:
        takes, self._ended, self._written_at = self._ended, [], time.monotonic()
        self._poses -= sum(len(take.poses) for take in takes) // history.POSE.itemsize
        if takes:
            await asyncio.to_thread(self._write, takes)

    def _write(self, takes: list[_Take]) -> None:
        room = self._max_bytes - sum(f.stat().st_size for f in self._folder.glob("*.parquet"))
        counts = np.array([len(take.poses) // history.POSE.itemsize for take in takes])
        fitting = int(((counts * _BYTES_A_POSE + 1000).cumsum() + 10_000 <= room).sum())
        if fitting < len(takes) and not self._full:
            log.warning("%s is at its size limit, so recordings are dropped", self._folder)
        self._full = fitting < len(takes)
        if not (takes := takes[:fitting]):
            return
        take_N = np.arange(fitting).repeat(counts[:fitting])
        poses_N = np.frombuffer(b"".join(take.poses for take in takes), history.POSE)
        # Without a video there is no audience to share, so each take stands alone.
        videos = [take.video or f"unnamed-{secrets.token_hex(6)}" for take in takes]
        write_traces(
            self._folder
            / f"{time.strftime('%Y%m%d', time.gmtime())}-{secrets.token_hex(6)}.parquet",
            np.array(videos, object)[take_N],
            np.array([take.viewer for take in takes], object)[take_N],
            poses_N["t"] + np.array([take.media_offset_s for take in takes])[take_N],
            angles_quaternion(*history.angles(poses_N)),
            SET_NAME,
            take_N,
        )
