"""Plays each viewer to a running Foreview, as the example's client would, and keeps the answers.

N segments that a viewer watched · T tiles
"""

import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from http.client import HTTPConnection
from statistics import fmean
from typing import Any

import numpy as np
import orjson

from examples.encoder import TARGET
from examples.saving.encodes import Grid
from examples.saving.viewports import FOV_DEG, Viewing
from loadtest.scripts import as_poses
from model.arrays import Floats, Ints
from model.errors import ForeviewError
from model.formats.trace import Trace

BUFFERS_S = (1, 2, 4)
_POSES_A_SECOND = 30
_UNWATCHED = "example-unwatched"
# A WebSocket message's header: 8 bytes on a post, which is masked, and 4 on a reply.
FRAMING_BYTES = 6
# The audience's gain has levelled off by this many viewers, who are learned within this time.
_AUDIENCE, _LEARNED_S = 50, 5.0


def lead_s(round_trip_s: float) -> float:
    """How long before it chooses a segment the client asks, so that the answer is at hand."""
    return 0.1 + 2 * round_trip_s


def newest_pose(trace: Trace, time_s: Floats) -> Ints:
    """The last pose known at each time. Interpolating would look a little into the future."""
    return np.maximum(np.searchsorted(trace.t, time_s, side="right") - 1, 0)


class Client:
    """Posts to a service. With an audience, each viewer has a video id that all others watched."""

    def __init__(
        self, link: HTTPConnection, watched: Sequence[Viewing], round_trip_s: float
    ) -> None:
        self._link, self._watched, self._lead_s = link, watched, lead_s(round_trip_s)
        self._viewers = sorted({viewing.trace.viewer for viewing in watched})
        self._session = self.model = ""

    def teach_audiences(self) -> None:
        for viewer in self._viewers:
            others = [other for other in self._viewers if other != viewer][:_AUDIENCE]
            for trace in (v.trace for v in self._watched if v.trace.viewer in others):
                self._session = secrets.token_hex(8)
                for start_s in np.arange(trace.t[0], trace.t[-1], 5):
                    t = self._pose_times(trace, start_s, start_s + 5)
                    self._post(trace, t, {"video": self._video(viewer), "windows": []})
        time.sleep(_LEARNED_S)

    def shares(self, grid: Grid, audience: bool) -> dict[int, Floats]:
        """[N, T] for each buffer: the expected shares of the screen, which every plan rests on."""
        shares: dict[int, list[list[float]]] = {buffer_s: [] for buffer_s in BUFFERS_S}
        for viewing in self._watched:
            video = self._video(viewing.trace.viewer) if audience else _UNWATCHED
            fields = {"video": video, "grid": grid, "kind": "share", "learn": False}
            # Segments are chosen at whole seconds whatever the buffer, so one pass serves all.
            seconds = viewing.seconds
            moments = range(seconds.start - max(BUFFERS_S), seconds.stop - min(BUFFERS_S))
            for reply, _ in self._ask(viewing.trace, moments, BUFFERS_S, fields):
                for buffer_s, window in zip(BUFFERS_S, reply["windows"], strict=True):
                    if int(window["start"]) in seconds:
                        shares[buffer_s].append(window["tiles"])
        return {buffer_s: np.array(each) for buffer_s, each in shares.items()}

    def message_bytes(self, tiles: Mapping[str, Any]) -> float:
        """The mean size of the client's post for a plan, with its reply, for the first viewer.

        `tiles` holds the fields that describe the tiles and their ladders.
        """
        viewing, buffer_s = self._watched[0], BUFFERS_S[0]
        fields = {**tiles, "video": _UNWATCHED, "target": TARGET, "tiles": False, "learn": False}
        moments = [second - buffer_s for second in viewing.seconds]
        return fmean(size for _, size in self._ask(viewing.trace, moments, [buffer_s], fields))

    def _ask(
        self,
        trace: Trace,
        moments: Sequence[int],
        ahead_s: Sequence[int],
        fields: Mapping[str, Any],
    ) -> Iterator[tuple[Any, int]]:
        """In a new session, asks just before each moment about the segments so far ahead of it."""
        self._session = secrets.token_hex(8)
        # The service closes a connection that has been idle for long.
        self._link.close()
        for now in moments:
            t = self._pose_times(trace, now - self._lead_s - 1, now - self._lead_s)
            windows = [[now + ahead, now + ahead + 1] for ahead in ahead_s]
            question = {"windows": windows, "fov": FOV_DEG, "rate": 1, "seq": t[-1]}
            yield self._post(trace, t, {**fields, **question})

    def _video(self, viewer: str) -> str:
        return f"example-watched-{self._viewers.index(viewer)}"

    def _pose_times(self, trace: Trace, after_s: float, until_s: float) -> Floats:
        due_s = np.arange(until_s, after_s + 1e-6, -1 / _POSES_A_SECOND)
        return trace.t[np.unique(newest_pose(trace, due_s))].round(3)

    def _post(self, trace: Trace, t: Floats, fields: Mapping[str, Any]) -> tuple[Any, int]:
        """The reply, and the bytes that both take on a WebSocket."""
        post = {**fields, "poses": as_poses(trace, t), "position": max(t[-1], 0)}
        body = orjson.dumps(post, option=orjson.OPT_SERIALIZE_NUMPY)
        self._link.request("POST", f"/v1/sessions/{self._session}/predict", body)
        answer = self._link.getresponse().read()
        if "error" in (reply := orjson.loads(answer)):
            raise ForeviewError(f"the service refused a post: {reply['error']['message']}")
        self.model = reply.get("model", self.model)
        return reply, len(body) + len(answer) + 2 * FRAMING_BYTES
