"""Ordinary players, beside one client whose posts are as costly as is allowed."""

import asyncio
import random
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from loadtest.bench.rig import Rig, Server
from loadtest.connections import Target
from loadtest.generator import Run, flat_out, on_schedule, run_load
from loadtest.scripts import altered
from training.evaluation.tables import markdown

_PLAYERS = 100
_rng = random.Random(0)


def _asking(post: dict[str, Any], grid: int, windows: int, qualities: int) -> dict[str, Any]:
    spans = [[post["position"] + start, post["position"] + start + 1] for start in range(windows)]
    ladder = [1000 * 2**step for step in range(qualities)]
    return {"grid": [grid, grid], "windows": spans, "ladder": ladder, "budget": 1e7}


def _zooming(_: object) -> dict[str, Any]:
    return {"fov": [_rng.uniform(10, 170), _rng.uniform(10, 170)]}


# The client's connections, its posts' fields, and whether another process keeps the core busy.
_CLIENTS: dict[str, tuple[int, Callable[[dict[str, Any]], dict[str, Any]], bool]] = {
    "None": (0, _zooming, False),
    "256 tiles × 39 windows × 16 qualities, 6 connections": (
        6, lambda post: _asking(post, 16, 39, 16), False,
    ),
    "100×100 tiles, a ladder and a new fov, 60 connections": (
        60, lambda post: _asking(post, 100, 1, 3) | _zooming(post), False,
    ),
    "None, on a busy core": (0, _zooming, True),
    "A new fov in every post, on a busy core": (1, _zooming, True),
}  # fmt: skip


def measure(rig: Rig) -> str:
    rows = []
    for name, (connections, change, busy) in _CLIENTS.items():
        with rig.redis() as redis, rig.foreview(redis) as server, ExitStack() as stack:
            if busy:
                spin = ["taskset", "-c", str(rig.server_core), sys.executable, "-c", "while 1: 0"]
                stack.callback(stack.enter_context(subprocess.Popen(spin)).kill)
            run, newcomer_s = run_load(_beside(rig, server, connections, change))
            p95, p99 = 1000 * np.percentile(run.latency_s, (95, 99))
            figures = (p95, p99, run.errors.total(), 1000 * newcomer_s, server.megabytes("VmHWM"))
            rows.append([name, *(f"{figure:.0f}" for figure in figures)])
    headings = ["The other client", "p95, ms", "p99, ms", "Refused", "A newcomer's wait, ms"]
    return markdown([*headings, "Worker's peak, MB"], rows)


async def _beside(
    rig: Rig, server: Server, connections: int, change: Callable[[dict[str, Any]], dict[str, Any]]
) -> tuple[Run, float]:
    """The players' run, and how long a post with a tiling of its own waits halfway through."""
    target, scripts = Target(server.url), rig.scripts[:20]
    costly, (new,) = altered(scripts, change), altered(scripts[:1], lambda _: {"grid": [8, 4]})

    async def newcomer() -> float:
        await asyncio.sleep(1 + rig.seconds / 2)
        return await asyncio.to_thread(server.time_post, "newcomer", new.bodies_P[0])

    async with asyncio.TaskGroup() as group:
        players = group.create_task(on_schedule(target, scripts, _PLAYERS, rig.seconds))
        waited = group.create_task(newcomer())
        if connections:
            group.create_task(flat_out(target, costly, connections, rig.seconds, connections))
    return players.result(), waited.result()
