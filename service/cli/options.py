"""The command-line options that several commands share."""

import math
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import platformdirs
from click.core import ParameterSource

from model import SHIPPED_MODEL
from model.errors import ForeviewError

if TYPE_CHECKING:
    from service.storage.database import Database

EXISTING_PATH = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
DEFAULT_DATA = platformdirs.user_data_path("foreview", appauthor=False)


class NewFile(click.Path):
    """A file to write. Its suffix keeps a slip of the hand from replacing an input."""

    def __init__(self, suffix: str) -> None:
        super().__init__(dir_okay=False, path_type=Path)
        self._suffix = suffix

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if Path(value).suffix != self._suffix:
            self.fail(f"it must end in {self._suffix}, and {value} does not", param, ctx)
        return super().convert(value, param, ctx)


class Part(click.FloatRange):
    """Over 0, and at most 1. `FloatRange` alone would let NaN through."""

    def __init__(self) -> None:
        super().__init__(0, 1, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(part := super().convert(value, param, ctx)):
            self.fail("it must be a number", param, ctx)
        return part


class _ModelFile(click.Path):
    """A model file, or a word that stands for one."""

    def __init__(self, **words: Path | str) -> None:
        super().__init__(exists=True, dir_okay=False, path_type=Path)
        self._words = words

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return self._words.get(value) or super().convert(value, param, ctx)


MODEL_FILE = _ModelFile(shipped=SHIPPED_MODEL)
MODEL_FILE_OR_DEPLOYED = _ModelFile(shipped=SHIPPED_MODEL, deployed="deployed")


def keep_unless(force: bool, *outputs: Path | None) -> None:
    for out in outputs:
        if out and out.exists() and not force:
            raise ForeviewError(f"{out} exists. Pass --force to replace it, or name another file")


force = click.option("--force", is_flag=True, help="Replace an output file that exists.")
_data = click.option(
    "--data",
    type=FOLDER,
    default=DEFAULT_DATA,
    envvar="FOREVIEW_DATA",
    show_envvar=True,
    help="The folder whose database holds cubes, audience maps and models.",
)
_database = click.option(
    "--database",
    metavar="URL",
    envvar="FOREVIEW_DATABASE",
    show_envvar=True,
    help="PostgreSQL, in place of --data: postgresql://USER:PASSWORD@HOST:PORT/NAME",
)
device = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    envvar="FOREVIEW_DEVICE",
    show_envvar=True,
    help="auto takes a GPU if there is one; cuda fails without one.",
)


def storage(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--data` and `--database`. The command gets the one that applies, as `storage`."""

    @wraps(command)
    def with_storage(data: Path, database: str | None, **arguments: Any) -> None:
        source = click.get_current_context().get_parameter_source
        if source("data") is ParameterSource.COMMANDLINE:
            if source("database") is ParameterSource.COMMANDLINE:
                raise click.UsageError("give --data or --database, not both")
            if database:
                click.echo("--data is given, so FOREVIEW_DATABASE is not used.", err=True)
            database = None
        command(storage=database or data, **arguments)

    return _data(_database(with_storage))


def opened(storage: Path | str, create: bool = False) -> "Database":
    """The database, until the command ends. Without `create`, no folder or file is made for it."""
    from service.storage.migration import open_database

    if _is_missing(storage) and not create:
        click.echo(
            f"The data folder {storage} does not exist, so it is taken to be empty.", err=True
        )
    database = open_database(storage, create)
    click.get_current_context().call_on_close(database.close)
    return database


def existing(storage: Path | str, create: bool = True) -> "Database":
    """The same, but a folder that is not there is taken for a slip of the hand."""
    if _is_missing(storage):
        raise ForeviewError(f"there is no audience, cube or model in {storage}: it does not exist")
    return opened(storage, create)


def _is_missing(storage: Path | str) -> bool:
    return isinstance(storage, Path) and storage != DEFAULT_DATA and not storage.is_dir()
