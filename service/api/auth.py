"""Who may do what: players by a JWT for one session and one video, operators by a key."""

import hmac
import time
from functools import lru_cache, partial
from typing import NamedTuple

import jwt

from service.errors import ApiError, Cause
from service.settings import Settings

_ALGORITHM = "HS256"
_MAX_LIFETIME_S = 24 * 3600
# How far the clock of the backend that mints tokens may be ahead of ours.
_CLOCK_SKEW_S = 60
_REMEMBERED_TOKENS = 50_000


class Grant(NamedTuple):
    """What a valid token allows, and until when."""

    session: str
    video: str | None
    expires: float

    def check(self, session: str, video: str | None) -> None:
        if time.time() >= self.expires:
            raise ApiError(Cause.unauthorized, "the token has expired")
        if session != self.session:
            raise ApiError(Cause.forbidden, "the token is for another session")
        if video is not None and video != self.video:
            which = "names no video" if self.video is None else "is for another video"
            raise ApiError(Cause.forbidden, f"the token {which}", "video")


class Auth:
    """Checks credentials against the service's secret and its admin key."""

    def __init__(self, settings: Settings) -> None:
        self._admin_key = settings.admin_key
        self.needs_token = bool(settings.secret)
        # A signature is checked once; each later post costs a look-up.
        self._verify = lru_cache(_REMEMBERED_TOKENS)(partial(_verify, settings.secret or ""))

    def grant(self, token: str | None) -> Grant | None:
        """What the token allows; None where the service needs no tokens."""
        if not self.needs_token:
            return None
        if not token:
            raise ApiError(Cause.unauthorized, "this service needs a token")
        return self._verify(token)

    def check_admin(self, key: str | None) -> None:
        if not self._admin_key:
            raise ApiError(Cause.not_found, "the admin API is off until FOREVIEW_ADMIN_KEY is set")
        if not hmac.compare_digest((key or "").encode(), self._admin_key.encode()):
            raise ApiError(Cause.unauthorized, "the admin key is missing or wrong")


def bearer(authorization: bytes) -> str | None:
    """The credential in an Authorization header."""
    return authorization[7:].decode("latin-1") if authorization[:7].lower() == b"bearer " else None


def mint(secret: str, session: str, video: str | None, lifetime_s: int) -> str:
    claims = {"sub": session, "video": video, "exp": int(time.time()) + lifetime_s}
    return jwt.encode(claims, secret, _ALGORITHM)


def _verify(secret: str, token: str) -> Grant:
    try:
        claims = jwt.decode(
            token,
            secret,
            [_ALGORITHM],
            # The secret is Foreview's alone, so `aud` adds nothing. `Grant` checks `exp` exactly.
            options={
                "require": ["exp", "sub"],
                "verify_iat": False,
                "verify_aud": False,
                "verify_jti": False,
            },
            leeway=_CLOCK_SKEW_S,
        )
    except jwt.ExpiredSignatureError:
        raise ApiError(Cause.unauthorized, "the token has expired") from None
    except jwt.InvalidSignatureError:
        message = "the token's signature is wrong: it is cut off, or made with another secret"
        raise ApiError(Cause.unauthorized, message) from None
    except jwt.DecodeError as error:
        raise ApiError(Cause.unauthorized, f"the token is cut off or damaged ({error})") from None
    except (jwt.InvalidTokenError, OverflowError, TypeError) as error:
        raise ApiError(Cause.unauthorized, f"the token is not valid: {error}") from None
    if int(claims["exp"]) > time.time() + _MAX_LIFETIME_S + _CLOCK_SKEW_S:
        raise ApiError(
            Cause.unauthorized,
            f"the token lasts longer than the limit of {_MAX_LIFETIME_S:,} s; is exp in seconds?",
        )
    return Grant(claims["sub"], claims.get("video"), float(claims["exp"]))
