"""Redis as production runs it, on loopback. Each gives a URL and its servers."""

from contextlib import ExitStack, contextmanager

from tests.servers import RedisServer, eventually, free_port


def _start(stack, folder, *arguments, **options):
    server = RedisServer(folder, *arguments, **options)
    stack.callback(server.stop)
    return server


@contextmanager
def sentinel_group(folder):
    """A master, its replica and one sentinel."""
    with ExitStack() as stack:
        master = _start(stack, folder, config="repl-diskless-sync-delay 0")
        replica = _start(stack, folder, config=f"replicaof 127.0.0.1 {master.port}")
        eventually(lambda: replica.client.info("replication")["master_link_status"] == "up")
        config = f"sentinel monitor main 127.0.0.1 {master.port} 1\n"
        config += "sentinel down-after-milliseconds main 1500\nsentinel failover-timeout main 3000"
        sentinel = _start(stack, folder, "--sentinel", config=config)
        eventually(lambda: sentinel.client.sentinel_slaves("main"))
        yield f"redis+sentinel://127.0.0.1:{sentinel.port}/main", [master, replica, sentinel]


@contextmanager
def cluster(folder):
    """Three masters."""
    with ExitStack() as stack:
        buses = [free_port() for _ in range(3)]
        nodes = [
            _start(stack, folder, config=f"cluster-enabled yes\ncluster-port {b}") for b in buses
        ]
        for node, slots in zip(nodes, [(0, 5000), (5001, 11000), (11001, 16383)], strict=True):
            node.client.execute_command("CLUSTER ADDSLOTSRANGE", *slots)
            node.client.execute_command("CLUSTER MEET", "127.0.0.1", nodes[0].port, buses[0])
        eventually(lambda: all(n.client.cluster("info")["cluster_state"] == "ok" for n in nodes))
        yield "redis+cluster://" + ",".join(f"127.0.0.1:{n.port}" for n in nodes), nodes
