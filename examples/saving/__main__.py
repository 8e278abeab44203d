"""`python -m examples.saving`: encode footage, replay its viewers, and count the bytes."""

import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import platformdirs

from examples.command import plain_errors
from examples.encoder import BASE, SHARP, fitting_width
from examples.saving import browser, report, viewports
from examples.saving.compare import compare
from examples.saving.encodes import GRIDS, WHOLE, Footage, Grid, tiled_layers
from examples.saving.predictions import BUFFERS_S, Client, lead_s
from examples.saving.scores import Meter, Scorer
from examples.site import HOST, own_service
from loadtest.bench.rig import free_port
from model.errors import ForeviewError
from model.formats.trace import Video, read_videos

_FILE = click.Path(exists=True, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.argument("footage_path", metavar="FOOTAGE", type=_FILE)
@click.argument("traces", nargs=-1, required=True, type=_FILE)
@click.option("--video", "name", help="The footage's name in the traces, if they hold several.")
@click.option("--width", default=1920, type=click.IntRange(240), help="Of the whole frame.")
@click.option("--fps", default=24, type=click.IntRange(1, 120), help="Frames a second.")
@click.option(
    "--grid",
    "grids",
    default=GRIDS,
    multiple=True,
    nargs=2,
    type=click.IntRange(2, 16),
    metavar="COLUMNS ROWS",
    help="A tiling that the methods may choose; repeat it for more.",
)
@click.option("--round-trip-ms", default=50, type=click.IntRange(0, 1000), help="To Foreview.")
@click.option(
    "--header-bytes", default=240, type=click.IntRange(0), help="Of a segment's request and reply."
)
@click.option("--chart", type=click.Path(dir_okay=False, path_type=Path), help="A PNG to write.")
@click.option(
    "--in-browser",
    "viewer",
    metavar="VIEWER",
    help="Check this viewer's bytes in Chromium instead.",
)
@click.option(
    "--cache",
    default=platformdirs.user_cache_path("foreview") / "saving",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keeps the encodes and the rendered viewports' errors.",
)
@plain_errors()
def main(
    footage_path: Path,
    traces: tuple[Path, ...],
    name: str | None,
    width: int,
    fps: int,
    grids: tuple[Grid, ...],
    round_trip_ms: int,
    header_bytes: int,
    chart: Path | None,
    viewer: str | None,
    cache: Path,
) -> None:
    """Measure what tiles save on equirectangular FOOTAGE, for the viewers in TRACES."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the clean-up runs
    video, round_trip_s = _one_video(traces, name), round_trip_ms / 1000
    watched_s = int(max(trace.t[-1] for trace in video.traces)) + 1
    layers = WHOLE + [layer for grid in grids for layer in tiled_layers(grid)]
    footage = Footage.cached(
        footage_path, fitting_width(width, [SHARP, *layers]), fps, watched_s, cache
    )
    watched = viewports.viewings(
        video.traces, max(BUFFERS_S) + lead_s(round_trip_s), footage.seconds
    )

    if viewer:
        if not (own := [viewing for viewing in watched if viewing.trace.viewer == viewer]):
            raise ForeviewError(f"{viewer!r} is not among the scored viewers of {video.key}")
        footage.encode([BASE, SHARP])
        with _service() as link:
            client = Client(link, own[:1], round_trip_s)
            click.echo(browser.check(footage, own[0], client, round_trip_s))
        return

    footage.encode(layers)
    seen = viewports.render(footage, watched, layers)
    with _service() as link:
        client = Client(link, watched, round_trip_s)
        scorer = Scorer(Meter(footage, watched, header_bytes), seen)
        found = compare(footage, watched, scorer, client, grids)
    viewers = len({viewing.trace.viewer for viewing in watched})
    segments = sum(len(viewing.seconds) for viewing in watched)
    click.echo(f"{video.key}: {viewers} viewers, {segments:,} segments, model {client.model}\n")
    click.echo(report.tables(found))
    if chart:
        report.draw_chart(found, chart)


def _one_video(traces: tuple[Path, ...], name: str | None) -> Video:
    videos = read_videos(traces)
    if len(named := [video for video in videos if not name or video.matches([name])]) != 1:
        some = ", ".join(video.key for video in (named or videos)[:20])
        raise ForeviewError(f"--video must name one of the traces' videos, such as {some}")
    return named[0]


@contextmanager
def _service() -> Iterator[HTTPConnection]:
    port = free_port()
    with (
        TemporaryDirectory(prefix="foreview-saving-") as data,
        own_service(port, Path(data)),
        closing(HTTPConnection(HOST, port)) as link,
    ):
        yield link


if __name__ == "__main__":
    main()
