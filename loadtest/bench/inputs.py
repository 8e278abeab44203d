"""Posts that are smaller, larger or odder than the usual one."""

from collections.abc import Callable, Mapping
from typing import Any

from loadtest.bench.rig import Rig
from loadtest.connections import Target
from loadtest.scripts import altered
from training.evaluation.tables import markdown


def _windows(count: int, length_s: float) -> Callable[[dict[str, Any]], Mapping[str, Any]]:
    return lambda post: {
        "windows": [
            [post["position"] + (i + end) * length_s for end in (0, 1)] for i in range(count)
        ]
    }


def _many_poses(post: dict[str, Any]) -> Mapping[str, Any]:
    last = post["poses"][-1]
    return {"poses": [last | {"t": round(last["t"] - i / 120, 4)} for i in range(255, -1, -1)]}


_SRD = [[x, y, 1, 1, 6, 4] for y in range(4) for x in range(6)]
_KINDS: dict[str, Callable[[dict[str, Any]], Mapping[str, Any]]] = {
    "The usual: 6 poses, 5 windows, 16×9": lambda _: {},
    "One pose": lambda post: {"poses": post["poses"][-1:]},
    "256 poses": _many_poses,
    "One window": _windows(1, 1),
    "18 windows of 1 s": _windows(18, 1),
    "64 windows of 0.25 s": _windows(64, 0.25),
    "center on 60×30": lambda _: {"kind": "center", "grid": [60, 30]},
    "share on 60×30, 75°×60°": lambda _: {"kind": "share", "grid": [60, 30], "fov": [75, 60]},
    "Cube faces": lambda _: {"cube": True},
    "24 SRD tiles and a plan": lambda _: {"srd": _SRD, "ladder": [2e5, 6e5, 2e6], "budget": 2e7},
    "24 SRD tiles, a target, one window, no probabilities": lambda post: (
        {"srd": _SRD, "ladder": [0, 6e5], "target": 0.95, "tiles": False, **_windows(1, 1)(post)}
    ),
    "6×4 of an equi-angular frame": lambda _: {"grid": [6, 4], "projection": "equiangular"},
    "6×4 in stereo, and a plan": lambda _: (
        {"grid": [6, 4], "stereo": "top-bottom", "ladder": [2e5, 6e5, 2e6], "target": 0.95}
    ),
}


def measure(rig: Rig) -> str:
    scripts = rig.scripts[:20]
    with rig.redis() as redis, rig.foreview(redis) as server:
        target, rows = Target(server.url), []
        rig.wrk(target)
        for name, change in _KINDS.items():
            own = altered(scripts, change)
            _, idle_ms = rig.wrk(target, 1, own)  # first, so that the tiling is built
            rows.append([name, f"{rig.wrk(target, scripts=own)[0]:,.0f}", f"{idle_ms:.2f}"])
    return markdown(["Post", "Posts a second", "Idle median, ms"], rows)
