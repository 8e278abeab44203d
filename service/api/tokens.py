"""Players' tokens: JWTs, signed with the service's secret, for one session and one video."""

import time
from typing import NamedTuple

import jwt

from service.errors import ApiError, Cause

ALGORITHM = "HS256"
MAX_LIFETIME_S = 24 * 3600


class Grant(NamedTuple):
    session: str
    video: str | None
    expires: float

    def check(self, session: str, video: str | None) -> None:
        if time.time() >= self.expires:
            raise ApiError(Cause.unauthorized, "the token has expired")
        if session != self.session:
            raise ApiError(Cause.forbidden, "the token is for another session")
        if video is not None and video != self.video:
            raise ApiError(Cause.forbidden, "the token is for another video", "video")


def mint(secret: str, session: str, video: str | None, lifetime_s: int) -> str:
    claims = {"sub": session, "video": video, "exp": int(time.time()) + lifetime_s}
    return jwt.encode(claims, secret, ALGORITHM)


def verify(secret: str, token: bytes) -> Grant:
    try:
        claims = jwt.decode(
            token,
            secret,
            [ALGORITHM],
            # A backend whose clock is a second ahead must not have its fresh tokens refused.
            options={"require": ["exp", "sub"], "verify_iat": False},
        )
    except jwt.ExpiredSignatureError:
        raise ApiError(Cause.unauthorized, "the token has expired") from None
    except (jwt.InvalidTokenError, OverflowError, TypeError) as error:
        raise ApiError(Cause.unauthorized, f"the token is not valid: {error}") from None
    if int(claims["exp"]) > time.time() + MAX_LIFETIME_S + 60:
        raise ApiError(
            Cause.unauthorized,
            f"the token lasts longer than the limit of {MAX_LIFETIME_S:,} s; is exp in seconds?",
        )
    return Grant(claims["sub"], claims.get("video"), float(claims["exp"]))
