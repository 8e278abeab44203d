"""`foreview videos`."""

import re
from fractions import Fraction
from pathlib import Path
from typing import Literal

import click

from model.errors import ForeviewError
from service.cli import options
from service.ingest.terminal import printable


def _video_id(_context: click.Context, _parameter: click.Parameter, video: str) -> str:
    """Checked first, so that a bad id does not cost an hour of decoding."""
    from model.formats.cube import MAX_ID_LENGTH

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
    from model.formats.cube import CubeFolder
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
    """List the videos that have a content cube or an audience."""
    from service.storage.catalogue import survey

    found, unreadable = survey(data)
    rows = [
        (printable(v.video), v.content_s, v.audience_s, v.viewers, printable(v.source or ""))
        for v in found
    ]
    if rows:
        width = min(max(2, *(len(row[0]) for row in rows)), 40)
        for row in [("ID", "CONTENT S", "AUDIENCE S", "VIEWERS", "SOURCE"), *rows]:
            click.echo("{:{width}}  {:>9}  {:>10}  {:>7}  {}".format(*row, width=width).rstrip())
    else:
        click.echo(printable(f"No videos in {data}"), err=True)
    for path, cause in unreadable.items():
        click.echo(printable(f"Warning: {path}: {cause}"), err=True)


@videos.command()
@video_id
@click.option(
    "--picture",
    type=options.NewFile(".png"),
    help="Where to write the PNG.  [default: ID.saliency.png, in this folder]",
)
@options.data
def show(video: str, picture: Path | None, data: Path) -> None:
    """Describe a video's saliency, and draw it over time."""
    from model.formats.cube import CubeFolder
    from service.storage.catalogue import Holdings

    if not (held := Holdings(data, video)):
        raise _unknown(video, data)
    # An id may hold slashes and dots, and must not choose where the picture goes.
    picture = picture or Path(re.sub(r"\W+", "-", video).strip("-")[:50] or "video").with_suffix(
        ".saliency.png"
    )
    held.picture().save(picture, "PNG")
    facts: dict[str, object] = {"video": video}
    if cube := held.cube:
        seconds, rows, columns = cube.maps_SHW.shape
        path = CubeFolder(data).path(video)
        facts["content"] = f"{seconds} s, one map of {columns}×{rows} a second"
        facts["source"] = cube.info.source
        facts["file"] = (
            f"{path} ({path.stat().st_size:,} bytes, format version {cube.info.version})"
        )
    if held.audience:
        facts["audience"] = f"{len(held.audience)} s, up to {held.facts().viewers:,} viewers"
    facts["picture"] = picture
    for name, fact in facts.items():
        click.echo(printable(f"{name:9}{fact}"))


@videos.command()
@video_id
@options.data
def remove(video: str, data: Path) -> None:
    """Delete a video's content cube."""
    from model.formats.cube import CubeFolder

    if not CubeFolder(data).remove(video):
        raise _unknown(video, data)
    click.echo(printable(f"Removed {video}"))


@videos.command()
@video_id
@click.argument("traces", nargs=-1, required=True, type=options.EXISTING_PATH)
@click.option("--video", "name", help="Which video of the traces.  [default: ID, or the only one]")
@options.data
def seed(video: str, traces: tuple[Path, ...], name: str | None, data: Path) -> None:
    """Add the viewers in trace files to the audience of the video that players call ID."""
    from model.features import audience
    from model.formats.trace import read_videos
    from service.storage.archive import Archive

    found = read_videos(traces)
    chosen = [v for v in found if (name or video) in (v.name, v.key)]
    if not chosen and not name and len(found) == 1:
        chosen = found
    if len(chosen) != 1:
        keys = ", ".join(v.key for v in (chosen or found)[:20])
        raise ForeviewError(printable(f"say with --video which of these to take: {keys}"))
    seconds, spots = chosen[0].looks
    Archive(data).seed(video, seconds, audience.look_maps(spots).sum(axis=1, dtype=audience.SUM))
    click.echo(printable(f"Seeded {video} with {spots.shape[1]} viewers over {len(seconds)} s"))


@videos.command()
@video_id
@options.data
def reset(video: str, data: Path) -> None:
    """Forget where a video's audience has looked."""
    from service.storage.archive import Archive

    if not data.is_dir():
        raise ForeviewError(printable(f"there is no audience in {data}: it does not exist"))
    # Replicas may hold looks that are not saved yet, so an unknown video is reset too.
    archive = Archive(data)
    seconds = len(archive.read(video).maps)
    archive.reset(video)
    click.echo(printable(f"Reset the audience of {video}, which had {seconds:,} s saved"))


def _unknown(video: str, data: Path) -> ForeviewError:
    return ForeviewError(printable(f"there is no video '{video}' in {data}"))
