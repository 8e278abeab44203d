"""`foreview videos`."""

import click


@click.group()
def videos() -> None:
    """Manage the saliency of videos."""
