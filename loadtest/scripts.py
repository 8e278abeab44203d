"""What each player will post, encoded before the clock starts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import orjson

from model.arrays import Floats
from model.errors import ForeviewError
from model.formats.trace import Trace, Video
from model.sphere import angles_quaternion

POSTS_A_SECOND, _POSES_A_SECOND = 5, 30
# Players share this many paths, each from its own place, and start over at a path's end.
_PATHS, _LONGEST_S, _SHORTEST_S = 200, 60, 3


@dataclass(frozen=True)
class Script:
    """One player's posts."""

    video: str
    trace: Trace
    # Each post's `seq` is its place here.
    bodies_P: list[bytes]
    posts_a_second: int = POSTS_A_SECOND


def write_scripts(
    videos: Sequence[Video],
    players: int,
    fields: Mapping[str, Any],
    posts_a_second: int = POSTS_A_SECOND,
) -> list[Script]:
    """`fields` go into every post."""
    paths = [(v.name, t) for v in videos for t in v.traces if t.t[-1] - t.t[0] >= _SHORTEST_S]
    if not paths:
        raise ForeviewError(f"no trace lasts {_SHORTEST_S} seconds or more")
    chosen = np.random.default_rng(0).permutation(len(paths))[: min(players, _PATHS)]
    return [_script(paths[i][0], paths[i][1], fields, posts_a_second) for i in chosen]


def altered(
    scripts: Sequence[Script], change: Callable[[dict[str, Any]], Mapping[str, Any]]
) -> list[Script]:
    """The same scripts, with the fields that `change` gives for each post."""
    return [
        replace(
            s,
            bodies_P=[
                orjson.dumps(post | {**change(post)}) for post in map(orjson.loads, s.bodies_P)
            ],
        )
        for s in scripts
    ]


def first_post(player: int, scripts: Sequence[Script]) -> int:
    """Where in its script a player starts."""
    return player * 37 % len(scripts[player % len(scripts)].bodies_P)


def as_poses(trace: Trace, t: Floats, decimals: int = 4) -> list[dict[str, float]]:
    """Where the head was at these times, as a post has it."""
    rows = np.column_stack([t, angles_quaternion(*trace.at(t)).round(decimals)]).tolist()
    return [{"t": t, "x": x, "y": y, "z": z, "w": w} for t, x, y, z, w in rows]


def _script(video: str, trace: Trace, fields: Mapping[str, Any], posts_a_second: int) -> Script:
    posts = int(min(trace.t[-1] - trace.t[0], _LONGEST_S) * posts_a_second)
    each = _POSES_A_SECOND // posts_a_second
    poses = as_poses(
        trace, (trace.t[0] + np.arange(1, posts * each + 1) / _POSES_A_SECOND).round(4)
    )
    bodies = [
        orjson.dumps({"seq": seq, "video": video, "position": own[-1]["t"], "poses": own, **fields})
        for seq in range(posts)
        for own in [poses[seq * each : (seq + 1) * each]]
    ]
    return Script(video, trace, bodies, posts_a_second)


def generated_videos(count: int = 20, viewers: int = 10) -> list[Video]:
    """Heads that rest and then turn, as real ones roughly do."""
    rng, t = np.random.default_rng(0), np.arange(_LONGEST_S * 30 + 1) / 30

    def path(size_deg: float, keep: float) -> Floats:
        angle, now = np.zeros_like(t), 0.0
        for start in rng.exponential(2.5, _LONGEST_S).cumsum() - 3:
            turn = rng.normal(0, size_deg) - (1 - keep) * now
            angle += turn * (1 + np.tanh((t - start) / rng.uniform(0.2, 0.7))) / 2
            now += turn
        return angle

    def trace(viewer: int) -> Trace:
        return Trace(f"u{viewer}", t, path(35, 0.85), path(8, 0.4).clip(-80, 80))

    return [
        Video("generated", f"loadtest-{video}", [trace(viewer) for viewer in range(viewers)])
        for video in range(count)
    ]
