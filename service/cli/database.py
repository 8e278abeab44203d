"""`foreview database`."""

from pathlib import Path

import click

from model.errors import ForeviewError
from service.cli import options


def _place(text: str) -> Path | str:
    return text if "://" in text else Path(text).resolve()


@click.group()
def database() -> None:
    """Move or back up all that is stored."""


@database.command()
@click.argument("source", type=_place)
@click.argument("target", type=_place, envvar="FOREVIEW_DATABASE")
@click.option("--force", is_flag=True, help="Replace all that TARGET holds.")
@click.option(
    "--once",
    is_flag=True,
    help="For start-up scripts: do nothing if SOURCE holds nothing, or TARGET has had a copy.",
)
def copy(source: Path | str, target: Path | str, force: bool, once: bool) -> None:
    """Copy audiences, cubes and models. SOURCE may be in use.

    Each of SOURCE and TARGET is a data folder or a postgresql:// URL. TARGET may be left to
    FOREVIEW_DATABASE.
    """
    from service.storage import migration

    if source == target:
        raise ForeviewError("SOURCE and TARGET are the same")
    # An older version may still be using either folder, so neither may be migrated by the way.
    if migration.awaits_migration(target) and not force:
        raise ForeviewError(f"{target} holds an older version's data. Pass --force to replace it")
    reader = options.opened(source)
    with reader.transaction() as link:
        if not migration.holds_data(link):
            if once:
                return
            raise ForeviewError("there is nothing to copy: SOURCE has no audience, cube or model")
    writer = options.opened(target, create=True)
    if rows := migration.copy(reader, writer, force, once):
        click.echo(
            f"Copied {rows['audience']:,} s of audience, {rows['cubes']:,} cubes "
            f"and {rows['models']} models to {writer.name}"
        )
