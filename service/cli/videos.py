"""`foreview videos`."""

import re
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from model.errors import ForeviewError
from service.cli import options
from service.ingest.terminal import printable

if TYPE_CHECKING:
    from model.tiles.frames import Projection, Stereo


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
    "--projection",
    type=click.Choice(
        ["equirectangular", "equirectangular-180", "equiangular", "cubemap-ffmpeg", "cubemap"]
    ),
    help="How a video holds the sphere. Needed unless its metadata says.",
)
@click.option(
    "--stereo",
    type=click.Choice(["mono", "top-bottom", "side-by-side"]),
    help="Where a video's eyes are, in place of its metadata. Alone, it implies equirectangular.",
)
@click.option(
    "--detector",
    type=options.EXISTING_FILE,
    metavar="FILE.onnx",
    help="Your own saliency detector, in place of the built-in one.",
)
@options.storage
def add(
    video: str,
    source: Path,
    kind: Literal["footage", "maps"] | None,
    fps: float | None,
    projection: "Projection | None",
    stereo: "Stereo | None",
    detector: Path | None,
    storage: Path | str,
) -> None:
    """Make the content cube of the video that players call ID, or replace it.

    SOURCE is a 360° or 180° video, or the maps of an outside detector: a .npy of
    [maps, rows, columns], a folder of numbered grey images, or a grey video.
    """
    from service.ingest.onnx_detector import load_detector
    from service.ingest.sources import cube_from_source
    from service.storage.cubes import Cubes

    cubes = Cubes(options.opened(storage, create=True))  # first, since decoding may take an hour
    try:
        own = load_detector(detector) if detector else None
        cube = cube_from_source(
            video, source, kind=kind, fps=fps, projection=projection, stereo=stereo, detector=own
        )
    except ForeviewError as error:
        raise ForeviewError(printable(f"cannot add {source}: {error}")) from None
    verb = "Replaced" if cubes.write(cube) else "Added"
    added = f"{verb} {video}: {cube.info.seconds} s from {cube.info.source}"
    click.echo(printable(f"{added}. Saved in {_name(storage)}"))


@videos.command("list")
@options.storage
def list_videos(storage: Path | str) -> None:
    """List the videos that have a content cube or an audience."""
    from service.storage.catalogue import survey

    found = survey(options.opened(storage))
    rows = [
        (printable(v.video), v.content_s, v.audience_s, v.viewers, printable(v.source or ""))
        for v in found
    ]
    if rows:
        width = min(max(2, *(len(row[0]) for row in rows)), 40)
        for row in [("ID", "CONTENT S", "AUDIENCE S", "VIEWERS", "SOURCE"), *rows]:
            click.echo("{:{width}}  {:>9}  {:>10}  {:>7}  {}".format(*row, width=width).rstrip())
    else:
        click.echo(printable(f"No videos in {_name(storage)}"), err=True)


@videos.command()
@video_id
@click.option(
    "--picture",
    type=options.NewFile(".png"),
    help="Where to write the PNG.  [default: ID.saliency.png, in this folder]",
)
@options.storage
def show(video: str, picture: Path | None, storage: Path | str) -> None:
    """Describe and draw a video's saliency, and write its cube beside the picture."""
    from service.storage.catalogue import StoredVideo

    if not (held := StoredVideo(options.opened(storage), video)):
        raise _unknown(video, storage)
    # An id may hold slashes and dots, and must not choose where the picture goes.
    name = re.sub(r"\W+", "-", video).strip("-")[:50] or "video"
    picture = picture or Path(f"{name}.saliency.png")
    held.picture().save(picture, "PNG")
    facts: dict[str, object] = {"video": video}
    if cube := held.cube:
        seconds, rows, columns = cube.maps_SHW.shape
        facts["content"] = f"{seconds} s, one map of {columns}×{rows} a second"
        facts["source"] = cube.info.source
        path = picture.with_name(f"{name}.saliency.cube").absolute()
        size = path.write_bytes(cube.encode())
        facts["file"] = f"{path} ({size:,} bytes, format version {cube.info.version})"
    if held.audience:
        facts["audience"] = f"{len(held.audience)} s, up to {held.facts().viewers:,} viewers"
    facts["picture"] = picture
    for name, fact in facts.items():
        click.echo(printable(f"{name:9}{fact}"))


@videos.command()
@video_id
@options.storage
def remove(video: str, storage: Path | str) -> None:
    """Delete a video's content cube."""
    from service.storage.cubes import Cubes

    if not Cubes(options.existing(storage)).remove(video):
        raise _unknown(video, storage)
    click.echo(printable(f"Removed {video}"))


@videos.command()
@video_id
@click.argument("traces", nargs=-1, required=True, type=options.EXISTING_PATH)
@click.option("--video", "name", help="Which video of the traces.  [default: ID, or the only one]")
@options.storage
def seed(video: str, traces: tuple[Path, ...], name: str | None, storage: Path | str) -> None:
    """Add the viewers in trace files to the audience of the video that players call ID."""
    import numpy as np

    from model.features import audience
    from model.formats.trace import read_videos
    from service.storage.audiences import Audiences

    found = read_videos(traces)
    chosen = [v for v in found if (name or video) in (v.name, v.key)]
    if not chosen and not name and len(found) == 1:
        chosen = found
    if len(chosen) != 1:
        keys = ", ".join(v.key for v in (chosen or found)[:20])
        raise ForeviewError(printable(f"say with --video which of these to take: {keys}"))
    (seconds, noisy), (_, exact) = map(chosen[0].draw_looks, (np.random.default_rng(), None))
    sums = (audience.look_maps(each).sum(axis=1, dtype=audience.SUM) for each in (noisy, exact))
    Audiences(options.opened(storage, create=True)).seed(video, seconds, *sums)
    seeded = f"Seeded {video} with {noisy.shape[1]} viewers over {len(seconds)} s"
    click.echo(printable(f"{seeded}. Saved in {_name(storage)}"))


@videos.command()
@video_id
@options.storage
def reset(video: str, storage: Path | str) -> None:
    """Forget where a video's audience has looked."""
    from service.storage.audiences import Audiences

    seconds = Audiences(options.existing(storage)).reset(video)
    click.echo(printable(f"Reset the audience of {video}, which had {seconds:,} s saved"))


def _unknown(video: str, storage: Path | str) -> ForeviewError:
    return ForeviewError(printable(f"there is no video '{video}' in {_name(storage)}"))


def _name(storage: Path | str) -> str:
    """Never a URL, which may hold a password."""
    return str(storage) if isinstance(storage, Path) else "the database"
