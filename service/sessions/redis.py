"""The store that replicas share: one script call a batch, or on a cluster one a post."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from itertools import chain
from typing import Any, cast

import hiredis
from redis.asyncio import RedisCluster
from redis.exceptions import NoScriptError

from model.features import history
from service.sessions import HISTORY_BYTES, HISTORY_TTL_S, NOTE_TTL_S
from service.sessions.breaker import FAILURES, Breaker
from service.sessions.connection import connect, disconnect

# Players wait for an append. Nobody waits for the rest.
_APPEND_DEADLINE_S, _BACKGROUND_DEADLINE_S = 0.05, 1.0
_LISTEN_CHECK_S = 2.0

_APPEND = f"""
local size, unpack, results = {history.POSE.itemsize}, struct.unpack, {{}}
local function tick(t) return math.floor(t * {history.MAX_RATE_HZ} + 0.5) end
for i, key in ipairs(KEYS) do
  local chunk, held = ARGV[i], redis.call('GET', key)
  local newest = unpack('<d', chunk, #chunk - size + 1)
  local last = held and unpack('<d', held, #held - size + 1)
  if not held or last - newest > {history.STEP_S} then
    held = chunk
  else
    local late, at, t = '', 1, unpack('<d', chunk)
    while t <= last and t < newest do
      local pose = chunk:sub(at, at + size - 1)
      if not held:find(pose, 1, true) then late = late .. pose end
      at = at + size
      t = unpack('<d', chunk, at)
    end
    local start, stop = 1, #held
    if t >= last and tick(t) == tick(last) then stop = stop - size end
    while start < stop and newest - unpack('<d', held, start) > {history.KEPT_S} do
      start = start + size
    end
    held = (held:sub(start, stop) .. late .. chunk:sub(at)):sub(-{HISTORY_BYTES})
  end
  redis.call('SET', key, held, 'EX', '{HISTORY_TTL_S}')
  results[i] = held
end
return results
"""
_READ = """
local results = {}
for i, key in ipairs(KEYS) do results[i] = redis.call('GET', key) or '' end
return results
"""
_SWAP = f"""
local results = {{}}
for i, key in ipairs(KEYS) do
  results[i] = 0
  if (redis.call('GET', key) or '') == ARGV[i] then
    redis.call('SET', key, ARGV[#KEYS + i], 'EX', '{NOTE_TTL_S}')
    results[i] = 1
  end
end
return results
"""


class RedisStore:
    def __init__(self, url: str) -> None:
        self._redis: Any
        self._redis, database = connect(url)
        # Channels, unlike keys, are common to all of a server's databases.
        self._channel = f"foreview:1:looks:{database}"
        self._digests = {s: self._redis.register_script(s).sha for s in (_APPEND, _READ, _SWAP)}
        self._at_hand: list[Any] = []
        self._breaker = Breaker(self._probe)

    async def start(self) -> None:
        """Connects, if Redis is there. If not, posts are answered as degraded until it is."""
        await self._breaker.start()

    async def append(self, sessions: Sequence[str], chunks: Sequence[bytes]) -> list[bytes]:
        keys = ["foreview:1:poses:" + session for session in sessions]
        return await self._breaker.call(
            lambda: self._run(_APPEND, keys, chunks), _APPEND_DEADLINE_S
        )

    async def read_notes(self, sessions: Sequence[str]) -> list[bytes]:
        return await self._on_notes(_READ, sessions)

    async def swap_notes(
        self, sessions: Sequence[str], old: Sequence[bytes], new: Sequence[bytes]
    ) -> list[bool]:
        return list(map(bool, await self._on_notes(_SWAP, sessions, old, new)))

    async def publish(self, message: bytes) -> None:
        await self._breaker.call(
            lambda: self._redis.publish(self._channel, message), _BACKGROUND_DEADLINE_S
        )

    async def messages(self) -> AsyncIterator[bytes]:
        while True:
            try:
                async with self._redis.pubsub() as listener:
                    # A server that is frozen, or no longer the master, is silent and not closed.
                    outages = self._breaker.outages
                    async with asyncio.timeout(_LISTEN_CHECK_S):
                        await listener.subscribe(self._channel)
                    while outages == self._breaker.outages:
                        message = await listener.get_message(timeout=_LISTEN_CHECK_S)
                        if message and message["type"] == "message":
                            yield message["data"]
            except FAILURES:
                await asyncio.sleep(0.5)

    async def close(self) -> None:
        await self._breaker.stop()
        await disconnect(self._redis)

    async def _probe(self) -> None:
        # A write, since a replica or a full server answers a ping.
        await self._redis.set("foreview:1:probe", b"", ex=1)

    async def _on_notes(
        self, script: str, sessions: Sequence[str], *columns: Sequence[bytes]
    ) -> list[Any]:
        keys = ["foreview:1:seen:" + session for session in sessions]
        return await self._breaker.call(
            lambda: self._run(script, keys, *columns), _BACKGROUND_DEADLINE_S
        )

    async def _run(self, script: str, keys: list[str], *columns: Sequence[bytes]) -> list[Any]:
        """A script's result for each key. Its arguments are the columns, one after the other."""
        if isinstance(self._redis, RedisCluster):
            # A script's keys must share a slot, and sessions are spread over them all.
            pipeline = self._redis.pipeline()
            for row in zip(keys, *columns, strict=True):
                pipeline.execute_command("EVAL", script, 1, *row)
            return [result for (result,) in await pipeline.execute()]
        arguments = (len(keys), *keys, *chain(*columns))
        try:
            return await self._send("EVALSHA", self._digests[script], *arguments)
        except NoScriptError:
            return await self._send("EVAL", script, *arguments)

    async def _send(self, *command: object) -> list[Any]:
        """On a connection kept at hand: the client's own path costs more than the round trip."""
        pool, packed = self._redis.connection_pool, hiredis.pack_command(cast(Any, command))
        connection = self._at_hand.pop() if self._at_hand else await pool.get_connection()
        try:
            # A server may close a connection that has been idle.
            await pool.ensure_connection(connection)
            await connection.send_packed_command(packed, check_health=False)
            results: list[Any] = await connection.read_response()
        except BaseException:
            await connection.disconnect(nowait=True)
            raise
        finally:
            self._at_hand.append(connection)
        return results
