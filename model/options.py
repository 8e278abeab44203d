"""The command-line options that several commands share."""

from pathlib import Path

import click
import platformdirs

EXISTING_PATH = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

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
