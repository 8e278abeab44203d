"""`foreview traces import` and `show`."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from model.errors import ForeviewError
from service.cli import options

if TYPE_CHECKING:
    from model.formats.trace import Video

_FIELDS = (
    "video", "viewer", "take", "t", "x", "y", "z", "w",
    "forward_x", "forward_y", "forward_z", "yaw", "pitch",
)  # fmt: skip
_LISTED_VIDEOS = 20
_PLOTTED_VIDEOS = 24


@click.group()
def traces() -> None:
    """Turn head logs into trace files, and look at them."""


def _columns(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    mapped: dict[str, str] = {}
    for pair in pairs:
        field, _sign, name = pair.partition("=")
        if field not in _FIELDS or field in mapped or not name:
            raise click.BadParameter(f"{pair!r}: give FIELD=NAME, once each of {_FIELDS}")
        mapped[field] = name
    return mapped


def _encoding(_: click.Context, __: click.Parameter, name: str) -> str:
    try:
        "".encode(name)
    except LookupError as error:
        raise click.BadParameter(str(error)) from None
    return name


def _axes(_: click.Context, __: click.Parameter, axes: str | None) -> str | None:
    from model.sphere import NAMED_AXES

    if axes is None or (axes := axes.lower().replace(" ", "").replace("−", "-")) in NAMED_AXES:
        return axes
    if sorted(re.sub(r"[-+](?=\w)", "", axes).split(",")) != ["x", "y", "z"]:
        raise click.BadParameter(
            f"give {', '.join(NAMED_AXES)}, or the axes to the right, up and forward, as in x,y,-z"
        )
    return axes


def _finite(_: click.Context, __: click.Parameter, number: float | None) -> float | None:
    if number is not None and not math.isfinite(number):
        raise click.BadParameter(f"{number} is not a finite number")
    return number


@traces.command("import")
@click.argument("sources", nargs=-1, required=True, type=options.EXISTING_PATH)
@click.option(
    "--out", type=options.NewFile(".parquet"), required=True, help="The .parquet file to write."
)
@options.force
@click.option("--set", "set_name", help="The set's name, in place of --out's stem.")
@click.option("--video", help="The video of every row.")
@click.option("--viewer", help="The viewer of every row.")
@click.option("--names", metavar="PATTERN", help="Names from paths: '{video}/{viewer}.csv'.")
@click.option(
    "--column",
    metavar="FIELD=NAME",
    multiple=True,
    callback=_columns,
    help=f"The column that holds a field: {', '.join(_FIELDS)}. Repeat as needed.",
)
@click.option("--where", metavar="SQL", help="Read only such rows: \"device = 'Head'\".")
@click.option("--header", help="Column names for files without any: 't,yaw,pitch'.")
@click.option("--encoding", default="utf-8", callback=_encoding, help="Of text files.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark.")
@click.option("--time-unit", type=click.Choice(["s", "ms", "us", "ns"]))
@click.option(
    "--fps",
    type=click.FloatRange(0, min_open=True),
    callback=_finite,
    help="Times are frame numbers, at this rate.",
)
@click.option(
    "--time-origin",
    type=click.Choice(["zero", "first"]),
    help="Where the video starts: at time 0, or at each viewing's first pose.",
)
@click.option(
    "--axes",
    callback=_axes,
    metavar="RIGHT,UP,FORWARD",
    help="Of quaternions and directions, as in x,z,y; or webxr (the default), unity or unreal.",
)
@click.option(
    "--yaw-offset",
    type=float,
    callback=_finite,
    help="Degrees right of the frame's centre that yaw 0, or the identity pose, faces.",
)
@click.option(
    "--angle-unit",
    type=click.Choice(["degrees", "radians", "fraction"]),
    help="A fraction runs from 0 to 1 across the frame, from its top left.",
)
@click.option("--yaw-direction", type=click.Choice(["right", "left"]), help="Else right.")
@click.option("--pitch-direction", type=click.Choice(["up", "down", "from-top"]), help="Else up.")
@click.option(
    "--rewinds",
    type=click.Choice(["sort", "split"]),
    help="Where time goes back: sort the rows, or start another viewing.",
)
@click.option(
    "--gaps",
    type=click.Choice(["hold", "split"]),
    help="Where rows stop for a while: hold the last pose, or end the trace.",
)
@click.option("--allow-tilt", is_flag=True, help="Allow a head that is often far from upright.")
@click.option("--skip-bad-rows", is_flag=True, help="Count faulty rows and go on.")
@click.option("--exact-names", is_flag=True, help="Allow names that differ only in case.")
def import_(
    sources: tuple[Path, ...], out: Path, force: bool, set_name: str | None, **given: Any
) -> None:
    """Read head logs, as files or folders, into one trace file.

    Reads Wu's and Corbillon's published layouts, and any CSV, JSON or Parquet with a time and a
    quaternion, a direction, or yaw and pitch. Text may be gzipped. Where a file is ambiguous, it
    stops and names the option to pass.
    """
    from model.formats.trace import read_videos
    from training.data.importers.settings import Settings
    from training.data.importers.sources import import_logs

    settings = Settings(**given)
    if settings.fps and settings.time_unit:
        raise click.UsageError("pass --fps or --time-unit, not both")
    options.keep_unless(force, out)
    report = import_logs(sources, out, settings, set_name)
    click.echo("\n".join([*report.lines(), "", *_summary(read_videos([out]))]))
    click.echo(f"Wrote {out}. Check its conventions with `foreview traces show`.")


@traces.command()
@click.argument("paths", metavar="TRACES...", nargs=-1, required=True, type=options.EXISTING_PATH)
@click.option(
    "--out", type=options.NewFile(".png"), default="traces.png", help="The plot to write."
)
@options.force
@click.option("--video", "patterns", multiple=True, help="Only these: a name, or 'SET/PATTERN*'.")
def show(paths: tuple[Path, ...], out: Path, force: bool, patterns: tuple[str, ...]) -> None:
    """Summarise trace files or folders, and plot where people looked in each video."""
    from model.formats.trace import read_videos

    options.keep_unless(force, out)
    videos = read_videos(paths)
    if unknown := [p for p in patterns if not any(video.matches([p]) for video in videos)]:
        raise ForeviewError(f"no video matches {unknown[0]!r}; the first is {videos[0].key!r}")
    videos = [video for video in videos if not patterns or video.matches(patterns)]
    click.echo("\n".join(_summary(videos)))

    # After the summary, which needs no matplotlib.
    from training.data.trace_plot import plot_looks

    plot_looks(videos[:_PLOTTED_VIDEOS], out)
    part = f", of the first {_PLOTTED_VIDEOS} videos: choose others with --video"
    click.echo(f"Wrote {out}{part if len(videos) > _PLOTTED_VIDEOS else ''}.")


def _summary(videos: Sequence["Video"]) -> list[str]:
    import numpy as np

    width = max(len(video.key) for video in videos[:_LISTED_VIDEOS])
    lines = [f"{'Video':{width}}  Viewers       Poses    From s      To s     Hz  Median pitch"]
    for video in videos[:_LISTED_VIDEOS]:
        t = np.concatenate([trace.t for trace in video.traces])
        pitch_deg = np.median(np.concatenate([trace.pitch_deg for trace in video.traces]))
        rate = (len(t) - len(video.traces)) / (_seconds(video) or math.inf)
        lines.append(
            f"{video.key:{width}} {len(video.viewers):8,} {len(t):11,} {t.min():9.1f} "
            f"{t.max():9.1f} {rate:6.1f} {pitch_deg:z12.1f}°"
        )
    if len(videos) > _LISTED_VIDEOS:
        lines.append(f"and {len(videos) - _LISTED_VIDEOS:,} more")
    viewers = {(video.set, viewer) for video in videos for viewer in video.viewers}
    minutes = sum(map(_seconds, videos)) / 60
    return [*lines, f"Videos: {len(videos):,}. Viewers: {len(viewers):,}. Minutes: {minutes:,.1f}."]


def _seconds(video: "Video") -> float:
    return float(sum(trace.t[-1] - trace.t[0] for trace in video.traces))
