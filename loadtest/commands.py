"""`foreview loadtest` and `benchmark`."""

from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import click

from service.cli import options

if TYPE_CHECKING:
    from loadtest.connections import Transport
    from loadtest.summary import Summary

_PARTS = (
    "servers",
    "model",
    "viewers",
    "inputs",
    "isolation",
    "scale",
    "fleet",
    "commands",
    "faults",
    "soak",
    "accuracy",
)


@click.command()
@click.argument("traces", nargs=-1, type=options.EXISTING_PATH)
@click.option("--url", default="http://127.0.0.1:8000", help="The service.")
@click.option("--players", type=click.IntRange(1), default=100, help="Five posts a second each.")
@click.option("--seconds", type=click.FloatRange(0.2), default=10.0, help="The length of a run.")
@click.option("--transport", type=click.Choice(["http", "websocket"]), default="http")
@click.option(
    "--search",
    "p99_ms",
    type=click.FloatRange(0, min_open=True),
    metavar="P99_MS",
    help="From --players on, find the most that are held within this p99, without errors.",
)
@click.option("--learn", is_flag=True, help="Let these players teach the service's audience maps.")
@click.option("--secret", envvar="FOREVIEW_SECRET", show_envvar=True, help="Signs players' tokens.")
@click.option("--json", "json_file", type=options.NewFile(".json"), help="Write the results here.")
@click.option("--plot", type=options.NewFile(".png"), help="Draw the latencies here, as a PNG.")
def loadtest(
    traces: tuple[Path, ...], url: str, players: int, seconds: float, transport: "Transport",
    p99_ms: float | None, learn: bool, secret: str | None, json_file: Path | None,
    plot: Path | None,
) -> None:  # fmt: skip
    """Replay trace files, or generated motion, as many players."""
    from loadtest import report
    from loadtest.connections import Target
    from loadtest.generator import on_schedule, run_load
    from loadtest.scripts import generated_videos, write_scripts
    from loadtest.search import MOST_PLAYERS, search
    from loadtest.summary import summarise
    from model.formats.trace import read_videos
    from service.api.auth import mint

    if plot:
        import_module("matplotlib")  # if it is missing, say so before the run
    videos = read_videos(traces) if traces else generated_videos()
    scripts = write_scripts(videos, MOST_PLAYERS if p99_ms else players, {"learn": learn})
    token = partial(mint, secret, lifetime_s=int(seconds) + 600) if secret else None
    target, runs = Target(url, transport, token=token), {}

    def try_with(count: int) -> "Summary":
        click.echo(f"{count:,} players for {seconds:g} s", err=True)
        runs[count] = run_load(on_schedule(target, scripts, count, seconds))
        return summarise(runs[count], count)

    summaries = search(try_with, players, p99_ms) if p99_ms else [try_with(players)]
    click.echo(report.table(summaries))
    most_held = None
    if p99_ms:
        most_held = max((s.players for s in summaries if s.holds(p99_ms)), default=0)
        click.echo(f"\nThe most players held within a p99 of {p99_ms:g} ms: {most_held:,}")
    if json_file:
        report.write_json(json_file, summaries, most_held)
    if not any(run.latency_s for run in runs.values()):
        raise click.ClickException("no post was answered")
    if plot:
        report.write_plot(plot, runs)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
@click.option(
    "--seconds", type=click.IntRange(1), help="Of each timing.  [default: 5; 600 to soak]"
)
@click.option("--rounds", type=click.IntRange(1), default=3, help="Servers take turns this often.")
@click.option(
    "--traces", type=options.EXISTING_PATH, multiple=True, help="Play these, not generated motion."
)
@click.option(
    "--earlier", type=options.FOLDER, help="For `viewers`: a checkout of 0.2.0 to compare with."
)
def benchmark(
    parts: tuple[str, ...],
    seconds: int | None,
    rounds: int,
    traces: tuple[Path, ...],
    earlier: Path | None,
) -> None:
    """Time Foreview on this machine: by default, on one core beside other servers.

    It needs Linux, two idle cores, redis-server and wrk, and the `bench` and `train` extras.
    """
    from loadtest.bench.rig import Rig

    for part in parts or _PARTS[:2]:
        with Rig(seconds or (600 if part == "soak" else 5), rounds, traces, earlier) as rig:
            click.echo(import_module(f"loadtest.bench.{part}").measure(rig) + "\n")
