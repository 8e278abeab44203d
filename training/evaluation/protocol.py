"""The evaluation protocol: which moments are predicted, and what a predictor may know at each.

N moments · P poses
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from model.arrays import Bools, Floats, Ints, Records
from model.features import audience, history
from model.formats.trace import Trace, Video
from training.data.memories import Memories, spans

HORIZON_S = 5
MAX_AUDIENCE = 48
GRID = (16, 9)
FOV_DEG = (100, 90)
# The frames of the next second, where accuracy is scored.
FRAMES_S = np.arange(1, 31) / 30
# Where the direction is scored.
DIRECTION_S = np.array([1.0, 3.0, 5.0])
# Where the one-second windows start: the next five, and those that a deep buffer asks for.
NEAR_S = np.arange(float(HORIZON_S))
FAR_S = np.array([10.0, 20.0])

# The published sets are scored on these videos alone, from the first second to the last.
_ALL = (-np.inf, np.inf)
TEST_CLIPS: dict[str, dict[str, tuple[float, float]]] = {
    "wu2017": {"cooking": (26, 44), "football": (87, 115), "rhinos": (36, 79)},
    "corbillon2017": dict.fromkeys(
        ("diving", "paris", "rollercoaster", "timelapse", "venise"), _ALL
    ),
    "jin2022": dict.fromkeys(("v04", "v08", "v14", "v18", "v24", "v25"), _ALL),
}
# No default may ever train or tune on these.
TEST_VIDEOS = (
    "*corbillon2017*/*",
    *(f"*wu2017*/{name}" for name in ("falluja", "cooking", "football", "rhinos")),
    *(f"*jin2022*/v{number:02}" for number in (4, 8, 14, 18, 24, 25)),
)
_SLACK_S = 1e-3


@dataclass(frozen=True)
class Case:
    """One trace, and the whole seconds at which it is predicted."""

    video: Video
    trace: Trace
    second_N: Ints
    far: bool = False  # whether the windows at `FAR_S` are scored too
    grid: tuple[int, int] = GRID
    fov_deg: tuple[int, int] = FOV_DEG
    calibration: bool = True  # whether to score it for the next five seconds, which is slow

    def past(self) -> tuple[Records, Ints, Floats]:
        """The poses that a player had sent by each moment, their moment, and the newest's time."""
        t = self.trace.t
        end_N = self._newest() + 1
        start_N = np.searchsorted(t, t[end_N - 1] - history.KEPT_S)
        pose_P, moment_P = spans(start_N, end_N)
        poses_P = history.pack(t[pose_P], self.trace.yaw_deg[pose_P], self.trace.pitch_deg[pose_P])
        return poses_P, moment_P, t[end_N - 1]

    @cached_property
    def memory_NDX(self) -> Floats:
        """The session's memory at each moment, from the start of the trace up to then."""
        now_N = self.trace.t[self._newest()]
        return Memories([self.trace]).at(np.zeros(len(now_N), int), now_N)

    def last_pose(self) -> tuple[Floats, Floats]:
        newest_N = self._newest()
        return self.trace.yaw_deg[newest_N], self.trace.pitch_deg[newest_N]

    def recent(self, ago_s: Floats) -> tuple[Floats, Floats]:
        """[N, ...] yaw and pitch, this long before each moment's newest pose."""
        return self.trace.at(np.subtract.outer(self.trace.t[self._newest()], ago_s))

    def _newest(self) -> Ints:
        return np.searchsorted(self.trace.t, self.second_N + _SLACK_S) - 1

    def lasts(self, ahead_s: float) -> Bools:
        """Whether the trace goes on this long after each moment. For scoring only."""
        return self.second_N <= float(self.trace.t[-1]) - ahead_s + _SLACK_S

    def truth(self, ahead_s: Floats) -> tuple[Floats, Floats]:
        """[N, ...] yaw and pitch. For scoring: no predictor may call this."""
        return self.trace.at(np.add.outer(self.second_N, ahead_s))

    def others(self, most: int = MAX_AUDIENCE) -> list[str]:
        """The audience: the viewers who follow this one in name order, round to the start."""
        viewers = self.video.viewers
        own = viewers.index(self.trace.viewer)
        return (viewers[own + 1 :] + viewers[:own])[:most]

    def audience_maps(self, most: int = MAX_AUDIENCE) -> dict[int, bytes]:
        """Their looks, as `Saliency.audience` holds them."""
        seconds, looks = self.video.looks
        columns = np.searchsorted(self.video.viewers, self.others(most))
        near = (seconds >= self.second_N[0] - 10) & (seconds <= self.second_N[-1] + 60)
        sums = audience.look_maps(looks[near][:, columns]).sum(axis=1, dtype=audience.SUM)
        return audience.as_maps(seconds[near], sums)


class Forecast(NamedTuple):
    """What a predictor says of a case. Tiles are those of the case's grid.

    A predictor that gives `visible_N5T` deals in probabilities, and its `centre_NFT` sums to 1.
    """

    centre_NFT: Floats  # for each of `FRAMES_S`, highest for the tile that holds the view's centre
    direction_N32: Floats  # yaw and pitch at `DIRECTION_S`
    rank_N5T: Floats  # for each second, the higher a tile's number the sooner it is fetched
    visible_N5T: Floats | None = None  # for each second, the chance that each tile is in view
    far_rank_N2T: Floats | None = None  # the same two, for the windows at `FAR_S`
    far_visible_N2T: Floats | None = None


Forecaster: TypeAlias = Callable[[Case], Forecast]


def cases(videos: Sequence[Video], clips: bool = True, far: bool = False) -> Iterator[Case]:
    """Every whole second t whose trace covers t - 1 to t + 5; with `clips`, of test clips only."""
    for video in videos:
        named = TEST_CLIPS.get(video.set) if clips else None
        if named is not None and video.name not in named:
            continue
        low, high = named[video.name] if named else _ALL
        for trace in video.traces:
            first = max(np.ceil(trace.t[0] + 1 - _SLACK_S), low)
            last = min(np.floor(trace.t[-1] - HORIZON_S + _SLACK_S), high)
            if first <= last:
                yield Case(video, trace, np.arange(int(first), int(last) + 1), far)
