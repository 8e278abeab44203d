"""mosec: a Rust front end that batches for one Python worker."""

import os
from typing import Any

import mosec
import orjson
from redis import Redis

from loadtest.bench.peers.core import APPEND, Core


class Predict(mosec.Worker):
    """mosec's worker, which gets a batch at a time."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.core = Core()
        self.append = Redis.from_url(os.environ["PEER_REDIS"]).register_script(APPEND)

    def deserialize(self, data: bytes) -> Any:
        return orjson.loads(data)

    def forward(self, data: Any) -> Any:
        histories = self.append([post["session"] for post in data], self.core.chunks(data))
        return self.core.replies(data, histories)

    def serialize(self, data: Any) -> bytes:
        return orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY)


if __name__ == "__main__":
    server = mosec.Server()
    # One millisecond is the shortest wait that it allows.
    server.append_worker(Predict, max_batch_size=int(os.environ["PEER_BATCH"]), max_wait_time=1)
    server.run()
