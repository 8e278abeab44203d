"""`python -m examples`: tile a video, start Foreview, and serve the page that plays it."""

import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import click
import uvicorn
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from tqdm import tqdm

from examples import scene, source
from examples.tiling import WIDTH_STEP, write_dash

_HERE = Path(__file__).parent
_HOST = "127.0.0.1"


@click.command(context_settings={"show_default": True})
@click.argument("video", required=False, type=click.Path(True, dir_okay=False, path_type=Path))
@click.option("--seconds", default=30, type=click.IntRange(1), help="How much of it to tile.")
@click.option("--width", default=1920, type=click.IntRange(128), help="Of the whole frame.")
@click.option("--fps", default=24, type=click.IntRange(1, 120), help="Frames a second.")
@click.option("--port", default=8080, type=click.IntRange(1, 65534), help="The page's port.")
@click.option("--foreview", metavar="URL", help="Use this service, not one on the next port.")
def main(
    video: Path | None, seconds: int, width: int, fps: int, port: int, foreview: str | None
) -> None:
    """Play an equirectangular VIDEO, or a generated scene, as tiles steered by Foreview."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the clean-up runs
    install_packages()
    width -= width % WIDTH_STEP
    frames = source.frames(video, seconds, fps) if video else scene.frames(width, seconds, fps)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="foreview-example-")))
        (media := folder / "media").mkdir()
        url = foreview or stack.enter_context(_own_service(port, folder / "data"))
        try:
            write_dash(tqdm(frames, "Tiling", seconds * fps, unit=" frames"), fps, width, media)
        except av.FFmpegError as error:
            raise click.ClickException(f"cannot tile {video}: {error.strerror}") from None
        config = {
            "foreview": url.rstrip("/"),
            "video": f"example-{video.stem if video else 'scene'}",
        }
        click.echo(f"Open http://{_HOST}:{port}/ and drag to look around. Ctrl+C stops.")
        uvicorn.run(_site(media, config), host=_HOST, port=port, log_level="warning")


def install_packages() -> None:
    if all((_HERE / "node_modules" / name).is_dir() for name in ("dashjs", "three")):
        return
    if not (npm := shutil.which("npm")):
        raise click.ClickException("the page needs dash.js and three.js: install Node.js and npm")
    flags = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
    if subprocess.run([npm, "install", *flags], cwd=_HERE).returncode:
        raise click.ClickException("npm could not install dash.js and three.js")


@contextmanager
def _own_service(page_port: int, data: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "foreview", "serve", "--host", _HOST, "--drain-s", "0"]
    command += ["--port", str(page_port + 1), "--data", str(data)]
    for host in (_HOST, "localhost"):
        command += ["--allow-origin", f"http://{host}:{page_port}"]
    with subprocess.Popen(command) as service:
        try:
            yield f"http://{_HOST}:{page_port + 1}"
        finally:
            service.terminate()


def _site(media: Path, config: dict[str, str]) -> FastAPI:
    site = FastAPI(openapi_url=None, telemetry={"auto_configure": False})
    site.add_api_route("/config.json", lambda: config)
    site.mount("/media", StaticFiles(directory=media))
    site.mount("/node_modules", StaticFiles(directory=_HERE / "node_modules"))
    # A copy of the client, so that the video starts even while the service is down.
    site.mount("/client", StaticFiles(packages=[("service", "web")]))
    site.mount("/", StaticFiles(directory=_HERE / "page", html=True))
    return site


if __name__ == "__main__":
    main()
