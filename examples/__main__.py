"""`python -m examples`: tile a video, start Foreview, and serve the page that plays it."""

import signal
import socket
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import click
import uvicorn
from tqdm import tqdm

from examples import scene, source
from examples.command import plain_errors
from examples.encoder import BASE, SHARP, TARGET, Layer, file_sizes, fitting_width, write_dash
from examples.site import HOST, create_site, install_packages, own_service


@click.command(context_settings={"show_default": True})
@click.argument("video", required=False, type=click.Path(True, dir_okay=False, path_type=Path))
@click.option("--seconds", default=30, type=click.IntRange(1), help="How much of it to tile.")
@click.option("--width", default=1920, type=click.IntRange(192), help="Of the whole frame.")
@click.option("--fps", default=24, type=click.IntRange(1, 120), help="Frames a second.")
@click.option(
    "--buffer", default=1.0, type=click.FloatRange(0.2, 10), help="Seconds of tiles fetched ahead."
)
@click.option("--port", default=8080, type=click.IntRange(1, 65534), help="The page's port.")
@click.option("--foreview", metavar="URL", help="Use this service, not one on the next port.")
@plain_errors()
def main(
    video: Path | None,
    seconds: int,
    width: int,
    fps: int,
    buffer: float,
    port: int,
    foreview: str | None,
) -> None:
    """Play an equirectangular VIDEO, or a generated scene, as tiles steered by Foreview."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the clean-up runs
    install_packages()
    with ExitStack() as stack:
        # Taken first, so that a port in use is found before the long encoding.
        listener = stack.enter_context(socket.create_server((HOST, port)))
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="foreview-example-")))
        url = foreview or stack.enter_context(own_service(port + 1, folder / "data", port))
        _encode(video, fitting_width(width, [BASE, SHARP]), fps, seconds, folder)
        config = {
            "foreview": url.rstrip("/"),
            "video": f"example-{video.stem if video else 'scene'}",
            "target": TARGET,
            "bufferS": buffer,
            "baseBytes": file_sizes(folder / "media", 0)[1:],
            "wholeBytes": file_sizes(folder / "whole", 0)[1:],
        }
        click.echo(f"Open http://{HOST}:{port}/ and drag to look around. Ctrl+C stops.")
        site = create_site(folder / "media", config)
        uvicorn.Server(uvicorn.Config(site, log_level="warning")).run([listener])


def _encode(video: Path | None, width: int, fps: int, seconds: int, folder: Path) -> None:
    def frames(label: str) -> Iterable[av.VideoFrame]:
        size = width, fps, seconds
        made = source.frames(video, *size) if video else scene.frames(*size)
        return tqdm(made, label, seconds * fps, unit=" frames")

    sound = source.sound(video) if video else scene.sound()
    write_dash(folder / "media", [BASE, SHARP], frames("Tiling"), fps, sound)
    write_dash(folder / "whole", [Layer(SHARP.qp)], frames("Encoding it whole, to compare"), fps)


if __name__ == "__main__":
    main()
