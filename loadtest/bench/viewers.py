"""How many tiled viewers a core holds, when each behaves as the JavaScript client does."""

import secrets
from collections.abc import Sequence
from functools import partial
from statistics import mean
from typing import Any

from loadtest.bench.rig import FOREVIEW, Rig, redis_url
from loadtest.connections import Target
from loadtest.generator import on_schedule, run_load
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


def measure(rig: Rig) -> str:
    """With `rig.earlier`, also 0.2.0, whose client asked for six windows five times a second."""
    once = write_scripts(rig.videos, 200, _TILES | {"target": 0.95, "tiles": False}, 1)
    once = altered(once, partial(_segments, first=2, count=1))
    often = write_scripts(rig.videos, 200, _TILES | {"budget": 2e7})
    often = altered(often, partial(_segments, first=0, count=6))
    rows = []
    for p99_ms in _P99_LIMITS_MS:
        rows.append([f"{p99_ms} ms", "This version", *_most_viewers(rig, once, p99_ms)])
        if rig.earlier:
            earlier = _most_viewers(rig, often, p99_ms, PYTHONPATH=str(rig.earlier))
            rows.append(["", "0.2.0", *earlier])
    headings = ["Within a p99 of", "Version", "Viewers a core", "Their p50, ms"]
    return markdown([*headings, "Egress a viewer, kbit/s", "Worker, MB"], rows)


def _most_viewers(rig: Rig, scripts: Sequence[Script], p99_ms: float, **env: str) -> list[str]:
    secret, reply_bytes = secrets.token_hex(32), list[int]()
    with rig.redis() as redis:
        serve = [*FOREVIEW, "serve", "--redis", redis_url(redis), "--data", secrets.token_hex(4)]
        serve += ["--device", "cpu", "--drain-s", "0", "--port"]
        with rig.serving(serve, None, None, FOREVIEW_SECRET=secret, **env) as server:
            target = Target(server.url, "websocket", token=partial(mint, secret, lifetime_s=3600))

            def try_with(viewers: int) -> Summary:
                """The median of `rig.rounds` runs, since a shared machine stalls now and then."""
                runs = [
                    run_load(on_schedule(target, scripts, viewers, rig.seconds))
                    for _ in range(rig.rounds)
                ]
                reply_bytes.extend(len(reply) for _, reply in runs[0].samples)
                summaries = sorted(
                    (summarise(run, viewers) for run in runs),
                    key=lambda s: (bool(s.errors), s.p99_ms),
                )
                return summaries[len(summaries) // 2]

            tries = search(try_with, 2000 // scripts[0].posts_a_second, p99_ms)
            megabytes = server.megabytes()
    best = max((s for s in tries if s.holds(p99_ms)), key=lambda s: s.players, default=None)
    kilobits = (mean(reply_bytes) + _OVERHEAD_BYTES) * 8 * scripts[0].posts_a_second / 1000
    held = [f"{best.players:,}", f"{best.p50_ms:.1f}"] if best else ["0", "–"]
    return [*held, f"{kilobits:.1f}", f"{megabytes:.0f}"]
