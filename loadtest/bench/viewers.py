"""How many tiled viewers a core holds, when each behaves as the JavaScript client does."""

import math
import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product
from statistics import mean
from typing import Any, NamedTuple

from loadtest.bench.rig import FOREVIEW, Rig, cpu_s, redis_url
from loadtest.connections import Target
from loadtest.generator import WARM_UP_S, on_schedule, run_load
from loadtest.scripts import Script, altered, write_scripts
from loadtest.search import search
from loadtest.summary import Summary, summarise
from service.api.auth import mint
from training.evaluation.tables import markdown

# The client asks at least 100 ms before it needs a plan.
_P99_LIMITS_MS = (10, 100)
_TILES = {
    "srd": [f"0,{x},{y},1,1,6,4" for y in range(4) for x in range(6)],
    "ladder": [[2e5, 6e5, 2e6]] * 24,
}
# A WebSocket frame's header, and a TCP/IP packet's.
_OVERHEAD_BYTES = 4 + 52


def _segments(post: dict[str, Any], first: int, count: int) -> dict[str, Any]:
    start = int(post["position"]) + first
    return {"windows": [[start + index, start + index + 1] for index in range(count)]}


class _Held(NamedTuple):
    """The most viewers that one search found, and what they took."""

    viewers: int
    p50_ms: float
    ingress_kbit: float
    egress_kbit: float
    redis_us: float
    megabytes: float


def measure(rig: Rig) -> str:
    """With `rig.earlier`, also 0.2.0, whose client asked for six windows five times a second."""
    once = write_scripts(rig.videos, 200, _TILES | {"target": 0.95, "tiles": False}, 1)
    once = altered(once, partial(_segments, first=2, count=1))
    versions = {"This version": (once, dict[str, str]())}
    if rig.earlier:
        often = write_scripts(rig.videos, 200, _TILES | {"budget": 2e7})
        often = altered(often, partial(_segments, first=0, count=6))
        versions["0.2.0"] = often, {"PYTHONPATH": str(rig.earlier)}

    # The versions take turns, so that a change in the machine touches both.
    rounds: dict[tuple[int, str], list[_Held]] = defaultdict(list)
    for p99_ms, _, (version, (scripts, env)) in product(
        _P99_LIMITS_MS, range(rig.rounds), versions.items()
    ):
        rounds[p99_ms, version].append(_most_viewers(rig, scripts, p99_ms, **env))

    rows = []
    for (p99_ms, version), found in rounds.items():
        least, middle, most = (sorted(found)[place] for place in (0, len(found) // 2, -1))
        viewers = f"{middle.viewers:,} ({least.viewers:,} to {most.viewers:,})"
        tenths, wholes = (f"{x:.1f}" for x in middle[1:4]), (f"{x:.0f}" for x in middle[4:])
        rows.append([f"{p99_ms} ms", version, viewers, *tenths, *wholes])
    headings = ["Within a p99 of", "Version", "Viewers a core", "Their p50, ms"]
    headings += ["Ingress a viewer, kbit/s", "Egress", "Redis, µs a post", "Worker, MB"]
    return markdown(headings, rows)


def _most_viewers(rig: Rig, scripts: Sequence[Script], p99_ms: float, **env: str) -> _Held:
    secret, rate = secrets.token_hex(32), scripts[0].posts_a_second
    held = [_Held(0, *[math.nan] * 5)]

    def kilobits(messages: Iterable[bytes]) -> float:
        return (mean(map(len, messages)) + _OVERHEAD_BYTES) * 8 * rate / 1000

    with rig.redis() as redis:
        serve = [*FOREVIEW, "serve", "--redis", redis_url(redis), "--data", secrets.token_hex(4)]
        serve += ["--device", "cpu", "--drain-s", "0", "--port"]
        with rig.serving(serve, None, None, FOREVIEW_SECRET=secret, **env) as server:
            target = Target(server.url, "websocket", token=partial(mint, secret, lifetime_s=3600))

            def try_with(viewers: int) -> Summary:
                before_s = cpu_s(redis.process.pid)
                run = run_load(on_schedule(target, scripts, viewers, rig.seconds))
                if (summary := summarise(run, viewers)).holds(p99_ms):
                    posts = viewers * rate * (WARM_UP_S + rig.seconds)
                    redis_us = (cpu_s(redis.process.pid) - before_s) / posts * 1e6
                    traffic = kilobits(scripts[0].bodies_P), kilobits(r for _, r in run.samples)
                    held.append(
                        _Held(viewers, summary.p50_ms, *traffic, redis_us, server.megabytes())
                    )
                return summary

            search(try_with, 2000 // rate, p99_ms)
    return max(held)
