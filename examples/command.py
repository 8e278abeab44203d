"""What the example's commands share."""

from collections.abc import Iterator
from contextlib import contextmanager

import av
import click

from model.errors import ForeviewError


@contextmanager
def plain_errors() -> Iterator[None]:
    """Shows a user's mistake as one line."""
    try:
        yield
    except av.FFmpegError as error:
        raise click.ClickException(f"cannot read the video: {error.strerror}") from None
    except (ForeviewError, OSError) as error:
        raise click.ClickException(str(error)) from None
