"""Background work that must outlive its own failures."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from anyio import to_thread

from model.errors import ForeviewError
from service.process import give_way
from service.telemetry import metrics

log = logging.getLogger("foreview.background")
T = TypeVar("T")


async def every(seconds: float, task: str, work: Callable[[], Awaitable[None]]) -> None:
    # Start at a random moment, or tasks with the same period would always run in one long pause.
    await asyncio.sleep(random.uniform(0, seconds))
    while True:
        await attempt(task, work)
        await asyncio.sleep(seconds)


async def attempt(task: str, work: Callable[[], Awaitable[None]]) -> None:
    try:
        await work()
    except Exception as error:
        report(task, error)


async def in_thread(work: Callable[..., T], *arguments: object) -> T:
    """Unlike asyncio's threads, one that hangs on a frozen database cannot hold up the exit."""

    def run() -> T:
        give_way()
        return work(*arguments)

    return await to_thread.run_sync(run, abandon_on_cancel=True)


def report(task: str, error: Exception) -> None:
    metrics.FAILURES[task].inc()
    expected = isinstance(error, ForeviewError | OSError)
    log.error("the %s task failed: %s", task, error, exc_info=None if expected else error)
