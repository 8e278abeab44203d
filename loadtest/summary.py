"""What a run showed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import orjson

from loadtest.generator import Run
from loadtest.scripts import Script
from model.arrays import Floats
from model.sphere import degrees_between, unit_vectors

# The window whose direction is scored: from one second ahead to two.
_WINDOW = 1
# Beyond this, the generator's own lateness is a large part of what it measured.
_LATE_MS, _LATE_PART = 2.0, 0.5


@dataclass(frozen=True)
class Summary:
    """A run's rate, latencies, errors and accuracy."""

    players: int
    posts_a_second: float
    p50_ms: float
    p99_ms: float
    p999_ms: float
    max_ms: float
    errors: dict[str, int]
    degraded: int
    generator_lag_p99_ms: float
    # Mean great-circle errors over a sample of replies.
    error_deg: float
    still_error_deg: float

    @property
    def generator_limited(self) -> bool:
        return self.generator_lag_p99_ms > max(_LATE_MS, _LATE_PART * self.p99_ms)

    def holds(self, p99_ms: float) -> bool:
        return self.p99_ms <= p99_ms and not self.errors


def summarise(run: Run, players: int) -> Summary:
    p50, p99, p999, most = _percentiles_ms(run.latency_s, (50, 99, 99.9, 100))
    scored = [error for sample in run.samples if (error := _errors_deg(*sample)) is not None]
    model_deg, still_deg = np.mean(scored, axis=0).tolist() if scored else (np.nan, np.nan)
    return Summary(
        players=players,
        posts_a_second=len(run.latency_s) / run.seconds,
        p50_ms=p50,
        p99_ms=p99,
        p999_ms=p999,
        max_ms=most,
        errors=dict(run.errors),
        degraded=run.degraded,
        generator_lag_p99_ms=_percentiles_ms(run.lag_s, (99,))[0],
        error_deg=model_deg,
        still_error_deg=still_deg,
    )


def _percentiles_ms(seconds: Sequence[float], percents: tuple[float, ...]) -> list[float]:
    found: list[float] = (1000 * np.percentile(seconds or [np.nan], percents)).tolist()
    return found


def _errors_deg(script: Script, reply: bytes) -> Floats | None:
    windows = orjson.loads(reply).get("windows", ())
    if len(windows) <= _WINDOW or windows[_WINDOW]["end"] > script.trace.t[-1]:
        return None
    window = windows[_WINDOW]
    yaw, pitch = script.trace.at(np.array([windows[0]["start"], window["start"] + 0.5]))
    guesses = unit_vectors(np.array([window["yaw"], yaw[0]]), np.array([window["pitch"], pitch[0]]))
    return degrees_between(guesses, unit_vectors(yaw, pitch)[1])
