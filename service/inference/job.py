"""One post on its way through the service."""

from dataclasses import dataclass
from typing import Protocol

from model.predictor import Query
from service.api.schema import Post
from service.errors import ApiError


class Client(Protocol):
    """Whoever waits for a post's outcome. Exactly one of these is called, and neither may raise."""

    def answer(self, reply: bytes) -> None: ...

    def refuse(self, refusal: ApiError) -> None: ...


@dataclass(slots=True)
class Job:
    session: str
    post: Post
    poses: bytes  # as `intake.lift_poses` gives them
    query: Query
    cost: int  # in ordinary posts
    queued_at: float
    client: Client | None  # None once it has been told

    def finish(self, reply: bytes) -> None:
        client, self.client = self.client, None
        if client:
            client.answer(reply)

    def refuse(self, refusal: ApiError) -> None:
        client, self.client = self.client, None
        if client:
            client.refuse(refusal)
