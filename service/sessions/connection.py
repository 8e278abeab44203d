"""From a `--redis` URL to a client for one server, a Sentinel group or a cluster."""

from typing import Any
from urllib.parse import unquote, urlsplit

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import SentinelConnectionPool
from redis.backoff import NoBackoff

from model.errors import ForeviewError

_FORMS = (
    "redis://HOST:PORT/DB, unix://PATH, redis+sentinel://HOST:PORT,HOST:PORT/MASTER/DB "
    "or redis+cluster://HOST:PORT,HOST:PORT (rediss for TLS)"
)
# Where one server answers, the breaker's deadline is enough, and a second timer costs time.
_BY_THE_BREAKER: dict[str, Any] = {"socket_timeout": None}


def connect(url: str) -> tuple[Any, int]:
    """A client, which connects when first used, and its database's number."""
    # The breaker decides when to try again; the client must fail at once.
    options: dict[str, Any] = {
        "socket_timeout": 1.0,
        "socket_connect_timeout": 1.0,
        "retry": Retry(NoBackoff(), 0),
    }
    try:
        parts = urlsplit(url)
        scheme, _, topology = parts.scheme.partition("+")
        if not topology:
            client = Redis.from_url(url, **options | _BY_THE_BREAKER)
            return client, int(client.connection_pool.connection_kwargs.get("db", 0))

        hosts = [urlsplit("//" + host) for host in parts.netloc.rpartition("@")[2].split(",")]
        options["ssl"] = {"redis": False, "rediss": True}[scheme]
        login: dict[str, Any] = {
            "username": unquote(parts.username or "") or None,
            "password": unquote(parts.password or "") or None,
        }
        if topology == "cluster":
            nodes = [ClusterNode(host.hostname or "", host.port or 6379) for host in hosts]
            return RedisCluster(
                startup_nodes=nodes, require_full_coverage=False, **options, **login
            ), 0
        master, _, database = parts.path.strip("/").partition("/")
        if topology == "sentinel" and master:
            addresses = [(host.hostname or "", host.port or 26379) for host in hosts]
            # Sentinels have a password of their own, or none.
            own = unquote(parts.query.partition("sentinel_password=")[2]) or None
            sentinel = Sentinel(addresses, sentinel_kwargs=options | {"password": own})
            number = int(database or 0)
            return sentinel.master_for(
                master, db=number, **options | _BY_THE_BREAKER, **login
            ), number
    except (ValueError, KeyError):
        pass
    # The URL may hold a password, so it is not repeated.
    raise ForeviewError(f"--redis must look like {_FORMS}")


async def disconnect(client: Any) -> None:
    await client.aclose()
    if isinstance(client, Redis) and isinstance(client.connection_pool, SentinelConnectionPool):
        await client.connection_pool.sentinel_manager.aclose()
