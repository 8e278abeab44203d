"""`foreview models`."""

from pathlib import Path

import click

from service.cli import options


@click.group()
def models() -> None:
    """Replace the model on every replica that shares a database."""


@models.command()
@click.argument("file", type=options.MODEL_FILE)
@options.storage
def deploy(file: Path, storage: Path | str) -> None:
    """Check a model file, and make it the one that replicas serve."""
    from service.storage.deployments import Deployments

    deployments = Deployments(options.opened(storage, create=True))
    click.echo(f"Deployed {deployments.deploy(file.read_bytes(), str(file))}")


@models.command()
@options.storage
def rollback(storage: Path | str) -> None:
    """Go back to the model before the last deployment."""
    from service.storage.deployments import Deployments

    click.echo(f"Deployed {Deployments(options.existing(storage)).roll_back()}")
