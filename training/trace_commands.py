"""`foreview traces`."""

import click


@click.group()
def traces() -> None:
    """Turn head logs into trace files, and look at them."""
