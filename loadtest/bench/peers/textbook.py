"""FastAPI as its tutorial teaches: a pydantic body, and one Redis call and model run a post."""

import os

import orjson
from fastapi import FastAPI, Response
from pydantic import BaseModel
from redis.asyncio import Redis

from loadtest.bench.peers.core import APPEND, Core

app, core = FastAPI(), Core()
append = Redis.from_url(os.environ["PEER_REDIS"]).register_script(APPEND)


class Pose(BaseModel):
    """One of a post's poses."""

    t: float
    x: float
    y: float
    z: float
    w: float


class Post(BaseModel):
    """The request, read by pydantic as tutorials do."""

    video: str
    position: float
    poses: list[Pose]


@app.post("/v1/sessions/{session}/predict")
async def predict(session: str, post: Post) -> Response:
    posts = [post.model_dump()]
    (reply,) = core.replies(posts, await append([session], core.chunks(posts)))
    return Response(
        orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY), 200, None, "application/json"
    )
