"""The evaluation protocol, played through a running service as a player would."""

import secrets
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from itertools import pairwise
from typing import Any

import numpy as np
import orjson

from loadtest.bench.rig import Rig
from loadtest.scripts import POSTS_A_SECOND, as_poses
from model.arrays import Floats, Ints
from model.errors import ForeviewError
from model.features import audience
from model.formats.trace import Trace
from service.storage.audiences import Audiences
from training.evaluation.evaluate import evaluate, table
from training.evaluation.forecasts import still
from training.evaluation.protocol import (
    DIRECTION_S,
    FRAMES_S,
    MAX_AUDIENCE,
    NEAR_S,
    Case,
    Forecast,
    cases,
)

_INSTANTS_W2 = np.concatenate([FRAMES_S, DIRECTION_S])[:, None].repeat(2, axis=1)
_SECONDS_W2 = NEAR_S[:, None] + (0, 1)
_LONGEST_POST = 120  # in poses


def measure(rig: Rig) -> str:
    asked = list(cases(rig.videos))
    with (
        rig.redis() as redis,
        rig.foreview(redis) as server,
        closing(HTTPConnection("127.0.0.1", server.port)) as link,
    ):
        audiences = Audiences(rig.database)
        players = {
            "motion alone": _Player(link, audiences, 0),
            "with audience": _Player(link, audiences, MAX_AUDIENCE),
        }
        return table(evaluate(asked, {"still": still, **players}))


@dataclass(frozen=True)
class _Player:
    """A forecaster that asks the service."""

    link: HTTPConnection
    audiences: Audiences
    earlier_viewers: int

    def __call__(self, case: Case) -> Forecast:
        # An id of its own for each trace, so that its audience is exactly the protocol's.
        video = secrets.token_hex(8)
        if self.earlier_viewers:
            maps = case.audience_maps(self.earlier_viewers)
            sums_SC = audience.as_array(maps.values())
            self.audiences.seed(video, np.array(list(maps)), sums_SC, sums_SC)
        answers = [self._ask(case, video, second) for second in case.second_N]
        return Forecast(*map(np.array, zip(*answers, strict=True)))

    def _ask(self, case: Case, video: str, second: int) -> tuple[Floats, Floats, Floats]:
        """Plays the second up to a moment. Its last post is sent twice, to ask two questions."""
        trace, due = case.trace, np.linspace(second - 1, second, POSTS_A_SECOND + 1)
        ends = np.searchsorted(trace.t, due + 1e-3)
        if second == case.second_N[0]:
            # A real player was posting before its first scored second too, and is remembered.
            for first in range(0, ends[0], _LONGEST_POST):
                self._post(video, trace, np.arange(first, min(first + _LONGEST_POST, ends[0])))
        *earlier, last = (np.arange(min(start, end - 1), end) for start, end in pairwise(ends))
        for poses in earlier:
            self._post(video, trace, poses)
        instants = self._post(video, trace, last, kind="center", windows=second + _INSTANTS_W2)
        seconds = self._post(video, trace, last, kind="share", windows=second + _SECONDS_W2)
        return (
            np.array([window["tiles"] for window in instants[: len(FRAMES_S)]]),
            np.array([(window["yaw"], window["pitch"]) for window in instants[len(FRAMES_S) :]]),
            np.array([window["tiles"] for window in seconds]),
        )

    def _post(self, video: str, trace: Trace, poses: Ints, **question: object) -> Any:
        t = trace.t[poses]
        post = {
            "video": video,
            "learn": False,
            "position": max(t[-1], 0),
            "poses": as_poses(trace, t, 9),
        } | question
        path = f"/v1/sessions/{video}-{trace.viewer.encode().hex()[:100]}/predict"
        self.link.request("POST", path, orjson.dumps(post, option=orjson.OPT_SERIALIZE_NUMPY))
        reply = orjson.loads(self.link.getresponse().read())
        if "error" in reply:
            raise ForeviewError(f"the service refused a post: {reply['error']['message']}")
        return reply["windows"]
