"""Everything that `foreview serve` can be told."""

import ipaddress
import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from model.errors import ForeviewError

if TYPE_CHECKING:
    from model.runner import Device

MIN_SECRET_LENGTH, MIN_ADMIN_KEY_LENGTH = 32, 16


@dataclass(frozen=True)
class Settings:
    """The flags of `foreview serve`. Construction refuses unsafe combinations."""

    storage: Path | str = field(repr=False)  # the data folder, or a database's URL
    host: str = "127.0.0.1"
    port: int = 8000
    redis: str | None = field(default=None, repr=False)
    model: Path | None = None
    device: "Device" = "auto"
    workers: int = 1
    cache_mb: int = 256
    audience_hours: int = 10_000
    allow_origin: tuple[str, ...] = ()
    secret: str | None = field(default=None, repr=False)
    admin_key: str | None = field(default=None, repr=False)
    open: bool = False
    drain_s: int = 1
    record: Path | None = None
    record_part: float = 0.1
    record_mb: int = 1024
    # Workers choose and name recorded sessions alike by this. It is never written down.
    salt: bytes = field(default_factory=secrets.token_bytes, repr=False)

    def __post_init__(self) -> None:
        if not (self.secret or self.open or is_loopback(self.host)):
            raise ForeviewError(
                f"anyone who can reach {self.host or 'this machine'} could use the service: set "
                "FOREVIEW_SECRET so that players need tokens, or pass --open to run without"
            )
        if self.workers > 1 and not self.redis:
            raise ForeviewError(
                "--workers needs --redis: a session's posts reach any worker, "
                "and only through Redis do workers share its history"
            )
        if self.secret:
            check_length("secret", self.secret, MIN_SECRET_LENGTH)
        if self.admin_key:
            check_length("admin key", self.admin_key, MIN_ADMIN_KEY_LENGTH)
            if self.admin_key == self.secret:
                raise ForeviewError("the admin key must differ from the secret")
        for origin in self.allow_origin:
            if not re.fullmatch(r"\*|[\w+.-]+://[^/\s]+/?", origin):
                raise ForeviewError(f"--allow-origin {origin} must be SCHEME://HOST[:PORT], or *")


def check_length(name: str, value: str, least: int) -> None:
    if len(value) < least:
        raise ForeviewError(
            f"the {name} needs at least {least} characters; `openssl rand -hex 32` makes one"
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
