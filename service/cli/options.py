"""The command-line options that several commands share."""

from pathlib import Path
from typing import Any

import click
import platformdirs

from model import SHIPPED_MODEL
from model.errors import ForeviewError

EXISTING_PATH = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


class NewFile(click.Path):
    """A file to write. Its suffix keeps a slip of the hand from replacing an input."""

    def __init__(self, suffix: str) -> None:
        super().__init__(dir_okay=False, path_type=Path)
        self._suffix = suffix

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if Path(value).suffix != self._suffix:
            self.fail(f"it must end in {self._suffix}, and {value} does not", param, ctx)
        return super().convert(value, param, ctx)


class _ModelFile(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return SHIPPED_MODEL if value == "shipped" else super().convert(value, param, ctx)


MODEL_FILE = _ModelFile(exists=True, dir_okay=False, path_type=Path)


def keep_unless(force: bool, out: Path) -> None:
    if out.exists() and not force:
        raise ForeviewError(f"{out} exists. Pass --force to replace it, or another --out")


force = click.option("--force", is_flag=True, help="Replace --out if it exists.")
data = click.option(
    "--data",
    type=FOLDER,
    default=platformdirs.user_data_path("foreview", appauthor=False),
    envvar="FOREVIEW_DATA",
    show_envvar=True,
    help="The folder that holds cubes, audience maps and models.",
)
device = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    envvar="FOREVIEW_DEVICE",
    show_envvar=True,
    help="auto takes a GPU if there is one; cuda fails without one.",
)
