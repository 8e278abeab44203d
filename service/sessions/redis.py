"""The store that replicas share: one script call for a batch, or on a cluster one a shard."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import hiredis
from redis.asyncio import RedisCluster
from redis.asyncio.cluster import ClusterNode
from redis.exceptions import ClusterCrossSlotError

from service.sessions import COUNTED_TTL_S, HISTORY_BYTES, HISTORY_TTL_S, MEMORY_TTL_S, RECORD_BYTES
from service.sessions.breaker import FAILURES, Breaker
from service.sessions.connection import connect, disconnect, new_connection, reconnect_if_closed

log = logging.getLogger("foreview.store")

# Players wait for an append. Nobody waits for the rest.
_APPEND_DEADLINE_S, _BACKGROUND_DEADLINE_S = 0.05, 1.0
# Less than a probe's deadline, so that a probe has time left to find the shard's successor.
_FROZEN_SHARD_S = 1.0
# The calls that may be under way at once: ordinary posts, costly posts, memories and learning.
_CONNECTIONS = 4
_HISTORY, _MEMORY, _COUNTED = (f"foreview:1:{kind}:" for kind in ("history", "memory", "counted"))

# A key, and its script's other arguments.
_Row = tuple[str | bytes, ...]


def _for_each_row(parameters: str, body: str) -> str:
    """A Lua script that runs `body` on each row of its arguments, and returns all the results."""
    width = len(parameters.split(","))
    return f"""
local function run({parameters}) {body} end
local results = {{}}
for row = 1, #ARGV / {width} do
  results[row] = run(unpack(ARGV, (row - 1) * {width} + 1, row * {width}))
end
return results"""


_APPEND = _for_each_row(
    "key, action, chunk",
    f"""
  if action == 'write' then return redis.call('SET', key, chunk, 'EX', '{MEMORY_TTL_S}') end
  local size, held = {RECORD_BYTES}, redis.call('GET', key) or ''
  if action == 'read' then return held end
  for start = 1, #chunk, size do
    local at = held:find(chunk:sub(start, start + size - 1), 1, true)
    if not at or at % size ~= 1 then break end
    held = held:sub(1, at - 1) .. held:sub(at + size)
  end
  held = (held .. chunk):sub(-{HISTORY_BYTES})
  redis.call('SET', key, held, 'EX', '{HISTORY_TTL_S}')
  return held""",
)
_READ = _for_each_row("key", "return redis.call('GET', key) or ''")
_SWAP = _for_each_row(
    "key, old, new",
    f"""
  if (redis.call('GET', key) or '') ~= old then return 0 end
  redis.call('SET', key, new, 'EX', '{COUNTED_TTL_S}')
  return 1""",
)
# A write, since a replica or a full server answers a ping. So many keys reach every shard.
_PROBE = _for_each_row("key", "return redis.call('SET', key, '', 'PX', 1)")
_PROBE_ROWS: list[_Row] = [(f"foreview:1:probe:{number}",) for number in range(64)]


class RedisStore:
    """A `Store` in one Redis server, a Sentinel group or a cluster."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._redis = connect(url)
        self._idle_connections: dict[ClusterNode | None, list[Any]] = defaultdict(list)
        self._breaker = Breaker(self._probe)

    async def start(self) -> None:
        """Connects, if Redis is there. If not, posts are answered as degraded until it is."""
        await self._breaker.start()

    async def append(
        self,
        sessions: Sequence[str],
        chunks: Sequence[bytes],
        read: Sequence[str] = (),
        write: Mapping[str, bytes] | None = None,
    ) -> list[bytes]:
        rows: list[_Row] = [(_MEMORY + key, b"write", data) for key, data in (write or {}).items()]
        written = len(rows)
        rows += [
            (_HISTORY + key, b"append", new) for key, new in zip(sessions, chunks, strict=True)
        ]
        rows += [(_MEMORY + key, b"read", b"") for key in read]
        results = await self._breaker.call(lambda: self._run(_APPEND, rows), _APPEND_DEADLINE_S)
        return results[written:]

    async def read_counted(self, sessions: Sequence[str]) -> list[bytes]:
        return await self._on_counted(_READ, sessions)

    async def swap_counted(
        self, sessions: Sequence[str], old: Sequence[bytes], new: Sequence[bytes]
    ) -> list[bool]:
        swapped = await self._on_counted(_SWAP, sessions, old, new)
        return list(map(bool, swapped))

    async def close(self) -> None:
        await self._breaker.stop()
        for connection in chain(*self._idle_connections.values()):
            await connection.disconnect()
        await disconnect(self._redis)

    async def _probe(self) -> None:
        """Opens every connection that calls will need, since an append has no time to open one."""
        probes = [self._run(_PROBE, _PROBE_ROWS) for _ in range(_CONNECTIONS)]
        for result in await asyncio.gather(*probes, return_exceptions=True):
            if isinstance(result, ClusterCrossSlotError):
                log.info("--redis names a node of a cluster, so the whole cluster will be used")
                await disconnect(self._redis)
                self._redis = connect(self._url, cluster=True)
                return await self._probe()
            if isinstance(result, BaseException):
                raise result
        return None

    async def _on_counted(
        self, script: str, sessions: Sequence[str], *columns: Sequence[bytes]
    ) -> list[Any]:
        rows = list(zip([_COUNTED + session for session in sessions], *columns, strict=True))
        return await self._breaker.call(lambda: self._run(script, rows), _BACKGROUND_DEADLINE_S)

    async def _run(self, script: str, rows: list[_Row]) -> list[Any]:
        if not isinstance(self._redis, RedisCluster):
            keys = [row[0] for row in rows]
            return await self._send({None: ("EVAL", script, len(keys), *keys, *chain(*rows))})
        try:
            async with asyncio.timeout(_FROZEN_SHARD_S):
                return await self._run_on_shards(script, rows)
        except FAILURES:
            # A slot has moved, or a shard has failed over. The client follows these key by key, and
            # so brings its map of the cluster up to date.
            pipeline = self._redis.pipeline()
            for row in rows:
                pipeline.execute_command("EVAL", script, 1, row[0], *row)
            return [result for (result,) in await pipeline.execute()]

    async def _run_on_shards(self, script: str, rows: list[_Row]) -> list[Any]:
        """The keys are not declared, since declared keys must share a slot, not just a shard."""
        await self._redis.initialize()
        shards: dict[Any, list[int]] = defaultdict(list)
        for index, row in enumerate(rows):
            shards[self._redis.get_node_from_key(row[0])].append(index)
        commands = {
            node: ("EVAL", script, 0, *chain(*map(rows.__getitem__, indexes)))
            for node, indexes in shards.items()
        }
        results = dict(zip(chain(*shards.values()), await self._send(commands), strict=True))
        return [results[index] for index in range(len(rows))]

    async def _send(self, commands: Mapping[ClusterNode | None, tuple[Any, ...]]) -> list[Any]:
        """Sends each shard its command, or the one server, and then joins all their results.

        We hold the connections, since the client's own path costs more than the round trip.
        """
        taken, results = [], []
        try:
            for node, command in commands.items():
                idle = self._idle_connections[node]
                connection = idle.pop() if idle else new_connection(self._redis, node)
                taken.append((idle, connection))
                await reconnect_if_closed(connection)
                packed = hiredis.pack_command(command)
                await connection.send_packed_command(packed, check_health=False)
            for _, connection in taken:
                results += await connection.read_response()
        except BaseException:
            for _, connection in taken:
                await connection.disconnect(nowait=True)
            raise
        finally:
            for idle, connection in taken:
                idle.append(connection)
        return results
