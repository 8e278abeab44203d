"""A player's token, as the load generator and the command make it and the service reads it."""

import time

import jwt

ALGORITHM = "HS256"


def mint(secret: str, session: str, video: str | None, lifetime_s: int) -> str:
    claims = {"sub": session, "video": video, "exp": int(time.time()) + lifetime_s}
    return jwt.encode(claims, secret, ALGORITHM)
