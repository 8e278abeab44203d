"""One post on its way through the service."""

from asyncio import Future
from dataclasses import dataclass

from model.predictor import Query
from service.errors import Refusal
from service.schema import Post


@dataclass(slots=True)
class Job:
    session: str
    post: Post
    query: Query
    cost: int  # in ordinary posts
    queued_at: float
    reply: Future[bytes]

    def finish(self, reply: bytes) -> None:
        # A client that has gone has cancelled its future.
        if not self.reply.done():
            self.reply.set_result(reply)

    def refuse(self, refusal: Refusal) -> None:
        if not self.reply.done():
            self.reply.set_exception(refusal)
