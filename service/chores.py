"""Background work that must outlive its own failures."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from model.errors import ForeviewError
from service import metrics

log = logging.getLogger("foreview.chores")


async def every(seconds: float, task: str, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        await attempt(task, work)


async def attempt(task: str, work: Callable[[], Awaitable[None]]) -> None:
    try:
        await work()
    except Exception as error:
        report(task, error)


def report(task: str, error: Exception) -> None:
    metrics.FAILURES[task].inc()
    expected = isinstance(error, ForeviewError | OSError)
    log.error("the %s task failed: %s", task, error, exc_info=None if expected else error)
