"""From a `--redis` URL to a client for one server, a Sentinel group or a cluster."""

from typing import Any
from urllib.parse import urlsplit

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import SentinelConnectionPool
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException, RedisError

from model.errors import ForeviewError

_FORMS = (
    "redis://HOST:PORT/DB, unix://PATH, redis+sentinel://HOST:PORT,HOST:PORT/MASTER/DB "
    "or redis+cluster://HOST:PORT,HOST:PORT (rediss for TLS)"
)
# The breaker decides when to try again, so the client must fail at once.
_FAIL_FAST: dict[str, Any] = {
    "socket_timeout": 1.0,
    "socket_connect_timeout": 1.0,
    "retry": Retry(NoBackoff(), 0),
}
# For calls, the breaker's deadline is enough, and a second timer would cost time.
_NO_TIMEOUT: dict[str, Any] = {"socket_timeout": None}


def connect(url: str, cluster: bool = False) -> Any:
    """A client, which connects when first used."""
    try:
        client = _client(url, cluster)
        if not isinstance(client, RedisCluster):
            client.connection_pool.make_connection()  # refuses an unknown option now, not later
    except TypeError as error:
        raise ForeviewError(f"--redis has an option that Redis does not take: {error}") from None
    except (ValueError, RedisClusterException):
        # The URL may hold a password, so it is not repeated.
        raise ForeviewError(f"--redis must look like {_FORMS}") from None
    return client


def _client(url: str, cluster: bool) -> Any:
    parts = urlsplit(url)
    scheme, _, topology = parts.scheme.partition("+")
    if not (topology or cluster):
        return Redis.from_url(url, **_FAIL_FAST | _NO_TIMEOUT)

    # redis-py reads the login and the options, from a URL with the list of hosts taken out.
    login, _, hosts = parts.netloc.rpartition("@")
    addresses = [urlsplit("//" + host) for host in hosts.split(",")]
    query = parts.query.replace("+", "%2B")  # a plus in a password is not a space
    options: dict[str, Any] = _FAIL_FAST | dict(parse_url(f"{scheme}://{login}@?{query}"))
    options["ssl"] = options.pop("connection_class", None) is not None
    if cluster or topology == "cluster":
        nodes = [ClusterNode(host.hostname or "", host.port or 6379) for host in addresses]
        return RedisCluster(startup_nodes=nodes, require_full_coverage=False, **options)

    master, _, database = parts.path.strip("/").partition("/")
    if topology != "sentinel" or not master:
        raise ValueError
    # Sentinels have a password of their own, or none.
    own_login = {"username": None, "password": options.pop("sentinel_password", None), "db": 0}
    sentinels = [(host.hostname or "", host.port or 26379) for host in addresses]
    group = Sentinel(sentinels, sentinel_kwargs=options | own_login)
    options |= _NO_TIMEOUT
    options["db"] = int(database or 0)
    return group.master_for(master, **options)


def new_connection(client: Any, node: ClusterNode | None) -> Any:
    """A connection to this shard, or to the client's one server, that no pool holds."""
    if node is None:
        return client.connection_pool.make_connection()
    return node.connection_class(**node.connection_kwargs | _FAIL_FAST | _NO_TIMEOUT)


async def reconnect_if_closed(connection: Any) -> None:
    """A server may close a connection that has been idle."""
    try:
        if connection.is_connected and not await connection.can_read():
            return
    except RedisError:
        pass
    await connection.disconnect(nowait=True)
    await connection.connect()


async def disconnect(client: Any) -> None:
    await client.aclose()
    if isinstance(client, Redis) and isinstance(client.connection_pool, SentinelConnectionPool):
        await client.connection_pool.sentinel_manager.aclose()
