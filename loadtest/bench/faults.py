"""How long players wait while things go wrong."""

import asyncio
import signal
from collections.abc import Callable

from redis import Redis

from loadtest.bench.rig import Rig, Server, redis_url
from loadtest.connections import Target
from loadtest.generator import WARM_UP_S, Run, flat_out, on_schedule, run_load
from loadtest.scripts import POSTS_A_SECOND, altered
from loadtest.summary import summarise
from training.evaluation.tables import markdown

_PLAYERS, _CROWD = 200, 2000


def measure(rig: Rig) -> str:
    def flush(redis: Server) -> None:
        with Redis.from_url(redis_url(redis)) as client:
            client.flushall()

    faults: dict[str, Callable[[Server], None]] = {
        "None": lambda _: None,
        "Redis killed": lambda redis: redis.process.kill(),
        "Redis frozen": lambda redis: redis.process.send_signal(signal.SIGSTOP),
        "Redis flushed": flush,
    }
    runs = {}
    for name, fault in faults.items():
        with rig.redis() as redis, rig.foreview(redis) as server:
            runs[name] = run_load(_with_fault(rig, Target(server.url), fault, redis))
            redis.process.send_signal(signal.SIGCONT)
    with rig.redis() as redis, rig.foreview(redis) as server:
        target = Target(server.url)
        # Posts of three times the usual size, so that the generator can send twice too many.
        large = altered(rig.scripts[:20], lambda _: {"grid": [32, 16]})
        players = int(2 * rig.wrk(target, scripts=large)[0] / POSTS_A_SECOND)
        runs[f"Twice the peak load, from {players:,} players"] = run_load(
            on_schedule(target, large, players, rig.seconds)
        )
        runs[f"{_CROWD:,} clients that never pause"] = run_load(
            flat_out(target, rig.scripts, _CROWD, rig.seconds, _CROWD)
        )

    rows = [
        [
            name,
            f"{s.posts_a_second:,.0f}",
            *(f"{ms:.1f}" for ms in (s.p50_ms, s.p99_ms, s.max_ms)),
            f"{s.degraded:,}",
            f"{sum(s.errors.values()):,} ({run.slowest_error_s * 1000:.0f} ms)"
            if s.errors
            else "0",
        ]
        for name, run in runs.items()
        for s in [summarise(run, _PLAYERS)]
    ]
    headings = ["Fault", "Answered a second", "p50, ms", "p99, ms", "Slowest, ms", "Degraded"]
    return markdown([*headings, "Refused (slowest)"], rows)


async def _with_fault(
    rig: Rig, target: Target, fault: Callable[[Server], None], redis: Server
) -> Run:
    asyncio.get_running_loop().call_later(WARM_UP_S + rig.seconds / 2, fault, redis)
    return await on_schedule(target, rig.scripts, _PLAYERS, rig.seconds)
