"""Who may do what: pages by origin, players by token, operators by key."""

import hmac
from collections.abc import Mapping
from functools import lru_cache, partial
from urllib.parse import urlsplit

from service.api import tokens
from service.errors import ApiError, Cause
from service.settings import Settings, is_loopback

_REMEMBERED_TOKENS = 50_000


class Access:
    def __init__(self, settings: Settings) -> None:
        self._origins = {o.lower().removesuffix("/").encode() for o in settings.allow_origin}
        self._admin_key = settings.admin_key
        self.needs_token = bool(settings.secret)
        self._any_host = self.needs_token or settings.open
        # A signature is checked once; each post then costs a look-up.
        self._verify = lru_cache(_REMEMBERED_TOKENS)(partial(tokens.verify, settings.secret or ""))

    def cors_headers(self, request: Mapping[bytes, bytes]) -> list[tuple[bytes, bytes]] | None:
        """What a reply to these headers needs; None for a page that may use nothing."""
        origin = request.get(b"origin")
        if origin is None or self._is_own_page(origin, request.get(b"host", b"")):
            return []
        if origin not in self._origins and b"*" not in self._origins:
            return None
        return [
            (b"access-control-allow-origin", origin),
            (b"access-control-expose-headers", b"retry-after"),
            (b"vary", b"origin"),
        ]

    def _is_own_page(self, origin: bytes, host: bytes) -> bool:
        if origin.partition(b"://")[2] != host:
            return False
        # Any site can point a name of its own at 127.0.0.1, and so appear to be us.
        try:
            return self._any_host or is_loopback(urlsplit(origin.decode()).hostname or "")
        except ValueError:
            return False

    def grant(self, token: bytes | None) -> tokens.Grant | None:
        """What the token allows; None where the service needs no tokens."""
        if not self.needs_token:
            return None
        if not token:
            raise ApiError(Cause.unauthorized, "this service needs a token")
        return self._verify(token)

    def check_admin(self, key: bytes | None) -> None:
        if not self._admin_key:
            raise ApiError(Cause.not_found, "the admin API is off until FOREVIEW_ADMIN_KEY is set")
        if not hmac.compare_digest(key or b"", self._admin_key.encode()):
            raise ApiError(Cause.unauthorized, "the admin key is missing or wrong")


def bearer(authorization: bytes | None) -> bytes | None:
    """The credential in an Authorization header."""
    return authorization[7:] if authorization and authorization[:7].lower() == b"bearer " else None
