"""`foreview models`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from service.cli import options
from service.ingest.terminal import printable

if TYPE_CHECKING:
    from service.storage.database import Database
    from service.storage.deployments import Deployments


@click.group()
def models() -> None:
    """Try or replace the model on every replica that shares a database."""


@models.command()
@click.argument("file", type=options.MODEL_FILE)
@click.option(
    "--part",
    type=options.Part(),
    help="Try it on this part of sessions, such as 0.05. Run it again to raise the part.",
)
@options.storage
def deploy(file: Path, part: float | None, storage: Path | str) -> None:
    """Check a model file, and have replicas serve it."""
    deployments = _deployments(options.existing(storage))
    deployments.deploy(file.read_bytes(), str(file), part)
    _report(deployments)


@models.command()
@options.storage
def promote(storage: Path | str) -> None:
    """End a trial by giving the candidate all sessions."""
    deployments = _deployments(options.existing(storage))
    deployments.promote()
    _report(deployments)


@models.command()
@options.storage
def rollback(storage: Path | str) -> None:
    """End a trial by dropping the candidate. Without one, go back to the previous model."""
    deployments = _deployments(options.existing(storage))
    deployments.roll_back()
    _report(deployments)


@models.command()
@options.storage
def status(storage: Path | str) -> None:
    """Show what is deployed."""
    _report(_deployments(options.existing(storage, create=False)))


def _deployments(database: "Database") -> "Deployments":
    from service.storage.deployments import Deployments

    return Deployments(database)


def _report(deployments: "Deployments") -> None:
    status = deployments.status()
    click.echo(printable(f"Deployed {status.model}"))
    if status.part:
        click.echo(
            printable(f"On trial {status.candidate}, for {100 * status.part:g}% of sessions")
        )
    if status.previous:
        click.echo(printable(f"Previous {status.previous}"))
