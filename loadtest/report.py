"""A load test's results, as a table, JSON and a plot."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import orjson

from loadtest.generator import Run
from loadtest.summary import Summary
from training.evaluation.tables import markdown


def table(summaries: Sequence[Summary]) -> str:
    headings = ["Players", "Posts/s", "p50 ms", "p99 ms", "p99.9 ms", "Errors", "Degraded"]
    rows = [
        [
            f"{s.players:,}",
            f"{s.posts_a_second:,.0f}",
            *(f"{ms:.2f}" for ms in (s.p50_ms, s.p99_ms, s.p999_ms)),
            ", ".join(f"{count:,} {cause}" for cause, count in s.errors.items()) or "0",
            f"{s.degraded:,}",
            f"{s.error_deg:.1f} ({s.still_error_deg:.1f})",
        ]
        for s in summaries
    ]
    warnings = [
        f"\nWith {s.players:,} players the generator was the limit: it sent 1% of posts over "
        f"{s.generator_lag_p99_ms:.1f} ms late. Give it a core of its own, or run several."
        for s in summaries
        if s.generator_limited
    ]
    return "\n".join([markdown([*headings, "Degrees off at 1.5 s (still)"], rows), *warnings])


def write_json(path: Path, summaries: Sequence[Summary], most_held: int | None) -> None:
    runs = [asdict(s) | {"generator_limited": s.generator_limited} for s in summaries]
    path.write_bytes(
        orjson.dumps({"runs": runs, "most_held": most_held}, option=orjson.OPT_INDENT_2)
    )


def write_plot(path: Path, runs: dict[int, Run]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((10, 4), layout="constrained")
    tail, timeline = figure.subplots(1, 2, sharey=True)
    slower = np.geomspace(0.5, 0.001, 60)
    for players, run in sorted(runs.items()):
        if run.latency_s:
            latency_ms = 1000 * np.array(run.latency_s)
            tail.plot(
                100 * slower, np.quantile(latency_ms, 1 - slower), label=f"{players:,} players"
            )
            slot = (np.array(run.due_s) * 100 / run.seconds).astype(int)
            np.fmax.at(worst := np.full(slot.max() + 1, np.nan), slot, latency_ms)
            timeline.plot(np.arange(len(worst)) * run.seconds / 100, worst)
    tail.set(xscale="log", yscale="log", xlabel="% of posts that were slower", ylabel="latency, ms")
    tail.invert_xaxis()
    tail.legend()
    timeline.set(xlabel="seconds", title="the slowest post at each time")
    figure.savefig(path, dpi=100)
