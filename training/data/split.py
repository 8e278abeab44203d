"""What a run trains on, and what it validates on. Names decide, so seeds share one split."""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from model.errors import ForeviewError
from model.formats.trace import Video
from training.evaluation.protocol import TEST_VIDEOS
from training.fit.config import Config

# With fewer videos, one is too much to give up and too little to judge by.
_FEW_VIDEOS = 5


@dataclass(frozen=True)
class Split:
    """A run's training and validation videos."""

    training: list[Video]
    validation: list[Video]
    # Where viewers are held out, not videos: who they are. `training` lacks their traces.
    viewers: frozenset[str] | None = None

    def describe(self) -> dict[str, Any]:
        """For the model file. It names no viewer."""
        validation = _describe(_with_viewers(self.validation, self.viewers))
        held = {"viewers": len(self.viewers)} if self.viewers else {}
        return {"training": _describe(self.training), "validation": validation | held}


def split(videos: Sequence[Video], config: Config) -> Split:
    if unknown := [p for p in config.exclude if not any(v.matches([p]) for v in videos)]:
        raise ForeviewError(f"exclude: no video matches {unknown[0]!r}; one is {videos[0].key!r}")
    excluded = config.exclude + (() if config.train_on_test_videos else TEST_VIDEOS)
    videos = [v for v in videos if v.matches(config.include) and not v.matches(excluded)]
    if not videos:
        raise ForeviewError(
            "these traces hold only test videos, or ones that the config leaves out"
        )
    viewers = {viewer for video in videos for viewer in video.viewers}
    few = len(videos) < _FEW_VIDEOS and len(viewers) > 1
    if config.hold_out == "viewers" or (config.hold_out == "auto" and few):
        if held_viewers := _hold(viewers, config.validation_part):
            training = _with_viewers(videos, viewers - held_viewers)
            return Split(training, list(videos), frozenset(held_viewers))
    else:
        sets = [[v.key for v in members] for _, members in groupby(videos, lambda v: v.set)]
        held = {key for keys in sets for key in _hold(keys, config.validation_part)}
        # Files of one video each are sets with nothing to spare.
        if held := held or _hold([v.key for v in videos], config.validation_part):
            return Split(
                [v for v in videos if v.key not in held], [v for v in videos if v.key in held]
            )
    raise ForeviewError("training needs two videos or two viewers, to validate on one")


def was_trained_on(
    videos: Sequence[Video], config: Config, described: dict[str, Any]
) -> Callable[[Video, str], bool]:
    """Whether a run learned from a viewer of a video. `described` is its `Split.describe()`."""
    trained, held_viewers = set(described["training"]["videos"]), frozenset[str]()
    if "viewers" in described["validation"]:
        # No stored file names a viewer, so the split is made again.
        again = split(videos, config)
        if not again.viewers or again.describe()["validation"] != described["validation"]:
            raise ForeviewError("the run held out viewers: give the very traces that it was given")
        held_viewers = again.viewers
    return lambda video, viewer: video.key in trained and viewer not in held_viewers


def _hold(names: Iterable[str], part: float) -> set[str]:
    shuffled = sorted(names, key=lambda name: hashlib.sha256(name.encode()).digest())
    return set(shuffled[: min(math.ceil(part * len(shuffled)), len(shuffled) - 1)])


def _with_viewers(
    videos: Iterable[Video], viewers: frozenset[str] | set[str] | None
) -> list[Video]:
    kept = (
        replace(v, traces=[t for t in v.traces if not viewers or t.viewer in viewers])
        for v in videos
    )
    return [video for video in kept if video.traces]


def _describe(videos: Sequence[Video]) -> dict[str, Any]:
    seconds = sum(trace.t[-1] - trace.t[0] for video in videos for trace in video.traces)
    return {"hours": round(float(seconds) / 3600, 3), "videos": [video.key for video in videos]}
