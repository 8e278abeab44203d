"""A post that a worker answers before it takes any other, so that no player waits for numba."""

import logging

from msgspec import convert

from model.predictor import Query
from model.tiles.tiling import Tiling
from service.api.schema import EXAMPLE, Post
from service.inference import poses
from service.inference.batcher import Job
from service.inference.memories import Memories
from service.inference.models import ServingModel
from service.inference.pipeline import Pipeline
from service.sessions.memory import MemoryStore

log = logging.getLogger("foreview.server")


async def warm_up(model: ServingModel, tiling: Tiling) -> None:
    """Calls all compiled code that a post can reach. Nothing is stored, learned or counted."""
    log.info("loading compiled code; at the first start, compiling it takes about 15 seconds")
    post = convert(EXAMPLE | {"ladder": [1, 2], "target": 0.9}, Post)
    query = Query(tiling, plan_tiling=tiling)
    job = Job("warm-up", post, poses.pack(post.poses), query, ("current", model), 1)
    await Pipeline(Memories(MemoryStore()), ()).answer([job])
