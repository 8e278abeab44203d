"""`foreview videos`."""

import re
from fractions import Fraction
from pathlib import Path
from typing import Literal

import click

from model import options
from model.errors import ForeviewError
from service.ingest.terminal import printable


def _video_id(_context: click.Context, _parameter: click.Parameter, video: str) -> str:
    """Checked first, so that a bad id does not cost an hour of decoding."""
    from model.cubes import MAX_ID_LENGTH

    if not 1 <= len(video) <= MAX_ID_LENGTH:
        raise click.BadParameter(f"it has {len(video)} characters, not 1 to {MAX_ID_LENGTH}")
    if re.search("[\ud800-\udfff]", video):
        raise click.BadParameter("it is not valid Unicode")
    return video


def _rate(text: str) -> float:
    try:
        return float(Fraction(text))
    except (ValueError, ArithmeticError):
        raise ValueError(f"{text!r} is not a rate such as 1, 29.97 or 30000/1001") from None


video_id = click.argument("video", metavar="ID", callback=_video_id)


@click.group()
def videos() -> None:
    """Manage the saliency of videos."""


@videos.command()
@video_id
@click.argument("source", type=options.EXISTING_PATH)
@click.option(
    "--as",
    "kind",
    type=click.Choice(["footage", "maps"]),
    help="What a video file holds. Needed only when it has no colour.",
)
@click.option(
    "--fps",
    type=_rate,
    metavar="RATE",
    help="Maps a second, such as 1 or 30000/1001. Needed for a .npy or a folder.",
)
@click.option(
    "--stereo",
    type=click.Choice(["mono", "top-bottom", "side-by-side"]),
    help="A video's layout, in place of its metadata. Vouches that it is equirectangular.",
)
@click.option(
    "--detector",
    type=options.EXISTING_FILE,
    metavar="FILE.onnx",
    help="Your own saliency detector, in place of the built-in one.",
)
@options.data
def add(
    video: str,
    source: Path,
    kind: Literal["footage", "maps"] | None,
    fps: float | None,
    stereo: str | None,
    detector: Path | None,
    data: Path,
) -> None:
    """Make the content cube of the video that players call ID, or replace it.

    SOURCE is an equirectangular video, or the maps of an outside detector: a .npy of
    [maps, rows, columns], a folder of numbered grey images, or a grey video.
    """
    from model.cubes import CubeFolder
    from service.ingest.onnx_detector import load_detector
    from service.ingest.sources import cube_from_source

    try:
        own = load_detector(detector) if detector else None
        cube = cube_from_source(video, source, kind=kind, fps=fps, stereo=stereo, detector=own)
    except ForeviewError as error:
        raise ForeviewError(printable(f"cannot add {source}: {error}")) from None
    folder = CubeFolder(data)
    verb = "Replaced" if folder.path(video).exists() else "Added"
    folder.write(cube)
    click.echo(printable(f"{verb} {video}: {cube.info.seconds} s from {cube.info.source}"))


@videos.command("list")
@options.data
def list_videos(data: Path) -> None:
    """List the videos that have a content cube."""
    from model.cubes import CubeFolder

    cubes, unreadable = CubeFolder(data).survey()
    rows = [(printable(info.video), str(info.seconds), printable(info.source)) for info in cubes]
    if rows:
        rows.insert(0, ("ID", "SECONDS", "SOURCE"))
        width = min(max(len(video) for video, _, _ in rows), 40)
        for video, seconds, source in rows:
            click.echo(f"{video:{width}}  {seconds:>7}  {source}")
    else:
        click.echo(printable(f"No videos in {data}"), err=True)
    for path, cause in unreadable.items():
        click.echo(printable(f"Warning: {path}: {cause}"), err=True)


@videos.command()
@video_id
@click.option(
    "--picture",
    type=options.NEW_FILE,
    help="Where to write the PNG.  [default: ID.saliency.png, in this folder]",
)
@options.data
def show(video: str, picture: Path | None, data: Path) -> None:
    """Describe a video's saliency, and draw it over time."""
    from model.cubes import CubeFolder
    from service.ingest.sheet import contact_sheet

    folder = CubeFolder(data)
    if (cube := folder.read(video)) is None:
        raise _unknown(video, data)
    # An id may hold slashes and dots, and must not choose where the picture goes.
    picture = picture or Path(re.sub(r"\W+", "-", video).strip("-")[:50] or "video").with_suffix(
        ".saliency.png"
    )
    contact_sheet({"content": dict(enumerate(cube.maps_SHW))}).save(picture, "PNG")
    seconds, rows, columns = cube.maps_SHW.shape
    path = folder.path(video)
    facts = {
        "video": video,
        "content": f"{seconds} s, one map of {columns}×{rows} a second",
        "source": cube.info.source,
        "file": f"{path} ({path.stat().st_size:,} bytes, format version {cube.info.version})",
        "picture": picture,
    }
    for name, fact in facts.items():
        click.echo(printable(f"{name:9}{fact}"))


@videos.command()
@video_id
@options.data
def remove(video: str, data: Path) -> None:
    """Delete a video's content cube."""
    from model.cubes import CubeFolder

    if not CubeFolder(data).remove(video):
        raise _unknown(video, data)
    click.echo(printable(f"Removed {video}"))


def _unknown(video: str, data: Path) -> ForeviewError:
    return ForeviewError(printable(f"there is no video '{video}' in {data}"))
