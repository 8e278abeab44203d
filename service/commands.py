"""`foreview serve`."""

import click


@click.command()
def serve() -> None:
    """Answer players."""
