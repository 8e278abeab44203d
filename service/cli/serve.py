"""`foreview serve` and `token`."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from service.cli import options
from service.settings import MIN_SECRET_LENGTH, Settings, check_length

F = TypeVar("F", bound=Callable[..., Any])


def _setting(flag: str, help: str, **details: Any) -> Callable[[F], F]:
    """A flag with its `FOREVIEW_*` twin, and the default that `Settings` gives it."""
    name = flag.removeprefix("--").replace("-", "_")
    details.setdefault("default", getattr(Settings, name))
    return click.option(
        flag, envvar=f"FOREVIEW_{name.upper()}", show_envvar=True, help=help, **details
    )


@click.command()
@_setting("--host", "The address to listen on.")
@_setting("--port", "The port; 0 takes a free one.", type=click.IntRange(0, 65535))
@_setting("--redis", "Share sessions through this Redis, Sentinel group or cluster.", metavar="URL")
@_setting(
    "--model", "Serve this file, not the deployed or shipped one.", type=options.EXISTING_FILE
)
@options.device
@_setting("--workers", "Processes, one for each core. Needs --redis.", type=click.IntRange(1))
@_setting("--cache-mb", "Each worker's cache of saliency.", type=click.IntRange(1))
@_setting("--audience-hours", "Keep this much learned audience.", type=click.IntRange(1))
@_setting("--allow-origin", "Let pages from this origin predict.", multiple=True, metavar="ORIGIN")
@_setting("--secret", "Players need tokens signed with this.")
@_setting("--admin-key", "Turns the admin API on, for requests that carry this.")
@_setting("--open", "Run on a public address without a secret.", is_flag=True)
@_setting("--drain-s", "Go on serving this long after a stop signal.", type=click.IntRange(0))
@_setting("--record", "Write a sample of sessions here as trace files.", type=options.FOLDER)
@_setting("--record-part", "The part of sessions to record.", type=click.FloatRange(0, 1))
@_setting("--record-mb", "Stop recording when the folder holds this much.", type=click.IntRange(1))
@options.storage
def serve(**settings: Any) -> None:
    """Answer players."""
    from service.workers import serve

    serve(Settings(**settings))


@click.command()
@click.argument("session")
@click.option("--video", help="The video that its posts may name.")
@click.option("--minutes", type=click.IntRange(1, 24 * 60), default=15, help="How long it lasts.")
@_setting("--secret", "The service's secret.")
def token(session: str, video: str | None, minutes: int, secret: str | None) -> None:
    """Mint a player's token, for a trial."""
    from service.api.auth import mint

    if not secret:
        raise click.UsageError("give the service's secret, as FOREVIEW_SECRET or --secret")
    check_length("secret", secret, MIN_SECRET_LENGTH)
    click.echo(mint(secret, session, video, minutes * 60))
