"""Redis as operators really have it: far away, clustered, and behind TLS."""

import asyncio
import signal

import pytest

from service.sessions import Unavailable
from service.sessions.redis import RedisStore
from tests.heads import poses
from tests.servers import RedisServer, Relay, Service, certificate, eventually, free_port
from tests.service.test_faults import load, remembers
from tests.topologies import cluster

SESSIONS = [f"session-{number}" for number in range(60)]


def with_store(url, test):
    async def run():
        await (store := RedisStore(url)).start()
        try:
            return await test(store)
        finally:
            await store.close()

    return asyncio.run(run())


async def append_to_all(store, record):
    """A busy machine may miss the store's deadline, and appending again is harmless."""
    async with asyncio.timeout(20):
        while True:
            try:
                return await store.append(SESSIONS, [record] * len(SESSIONS))
            except Unavailable:
                await asyncio.sleep(0.05)


def test_a_distant_redis_is_used_again_after_a_hiccup(start, fresh):
    relay = start(Relay, start(RedisServer, config="requirepass x").port, delay_s=0.015)
    service = start(Service, "--redis", f"redis://:x@127.0.0.1:{relay.port}/1").ready()
    with load(service):
        for _ in range(2):
            eventually(lambda: all(remembers(service, fresh) for _ in range(5)))
            relay.flowing.clear()
            assert service.predict(fresh(), poses(0))["degraded"]
            relay.flowing.set()
        eventually(lambda: all(remembers(service, fresh) for _ in range(5)))


@pytest.mark.parametrize("named_as_one_server", [False, True])
def test_a_cluster_gets_one_call_a_shard_and_may_move_a_slot(tmp_path, named_as_one_server):
    def calls():
        return [node.client.info("commandstats")["cmdstat_eval"]["calls"] for node in nodes]

    async def one_call_a_shard(store, record):
        before = calls()
        await append_to_all(store, record)
        return all(1 <= now - then < 10 for now, then in zip(calls(), before, strict=True))

    async def test(store):
        await append_to_all(store, b"record 1")
        assert await one_call_a_shard(store, b"record 2")

        old, new = (node.client.execute_command for node in nodes[:2])
        key = old("KEYS", "*history*")[0]
        slot, new_id = old("CLUSTER KEYSLOT", key), new("CLUSTER MYID")
        new("CLUSTER SETSLOT", slot, "IMPORTING", old("CLUSTER MYID"))
        old("CLUSTER SETSLOT", slot, "MIGRATING", new_id)
        old("MIGRATE", "127.0.0.1", nodes[1].port, key, 0, 5000)
        assert set(await append_to_all(store, b"record 3")) == {b"record 1record 2record 3"}
        for node in (new, old):
            node("CLUSTER SETSLOT", slot, "NODE", new_id)
        assert {len(held) for held in await append_to_all(store, b"record 4")} == {32}
        assert await one_call_a_shard(store, b"record 5")

    with cluster(tmp_path) as (url, nodes):
        with_store(nodes[0].url if named_as_one_server else url, test)


def test_a_frozen_shard_is_left_for_its_successor(start, tmp_path):
    def hand_over(frozen, *others):
        bus, port = free_port(), frozen.client.config_get("cluster-port")["cluster-port"]
        heir = start(RedisServer, config=f"cluster-enabled yes\ncluster-port {bus}").client
        heir.execute_command("CLUSTER MEET", "127.0.0.1", frozen.port, port)
        clients = [heir, *(node.client for node in others)]
        eventually(lambda: all(len(client.cluster("nodes")) == 4 for client in clients))
        heir.execute_command("CLUSTER REPLICATE", frozen.client.execute_command("CLUSTER MYID"))
        frozen.send(signal.SIGSTOP)
        heir.execute_command("CLUSTER FAILOVER", "TAKEOVER")

    async def test(store):
        await append_to_all(store, b"record 1")
        hand_over(*nodes)
        assert all(held.endswith(b"record 2") for held in await append_to_all(store, b"record 2"))

    with cluster(tmp_path) as (url, nodes):
        try:
            with_store(url, test)
        finally:
            nodes[0].send(signal.SIGCONT)


@pytest.mark.parametrize("topology", ["cluster", "sentinel"])
def test_tls_options_in_the_url_are_used(start, tmp_path, topology):
    cert, key = certificate(tmp_path)

    def server(config, *arguments):
        tls = f"tls-cert-file {cert}\ntls-key-file {key}\ntls-ca-cert-file {cert}\n"
        tls += f"tls-port {(port := free_port())}\ntls-cluster yes\ntls-replication yes\n"
        return start(RedisServer, *arguments, config=tls + config), port

    if topology == "cluster":
        node, port = server(
            f"cluster-enabled yes\ncluster-port {free_port()}\ncluster-announce-ip 127.0.0.1"
        )
        node.client.execute_command("CLUSTER ADDSLOTSRANGE", 0, 16383)
        url = f"rediss+cluster://127.0.0.1:{port}?"
    else:
        _, master = server("")
        config = f"requirepass a+b&c\nsentinel monitor main 127.0.0.1 {master} 1"
        url = f"rediss+sentinel://127.0.0.1:{server(config, '--sentinel')[1]}/main"
        url += "?sentinel_password=a+b%26c&"
    url += f"ssl_ca_certs={cert}&ssl_certfile={cert}&ssl_keyfile={key}"
    assert set(with_store(url, lambda store: append_to_all(store, b"record 1"))) == {b"record 1"}
