"""The chart's cluster with replicas and real Sentinels, while three kinds of client use it."""

import time

import pytest
import redis

from history import KEYS, History, Reply, Window, stale
from network import Network
from positions import TIMEOUT_MS, Positions
from support import make_certificates, wait_until

DEADLINE = 4_000_000_000_000
SESSIONS = {f"session:{index}": f"{index:01000}" for index in range(1000)}


@pytest.fixture
def network(tmp_path):
    network = Network(tmp_path)
    yield network
    network.close()


def test_a_reply_is_stale_only_below_an_earlier_write_that_no_window_covers():
    write = Reply("one", "incr", "k", 1, 3, 5)
    overlapping, good = Reply("two", "get", "k", 2, 4, 4), Reply("two", "get", "k", 4, 5, 5)
    bad = [Reply("two", "get", "k", 4, 5, 4), Reply("two", "incr", "k", 6, 7, 5)]
    replies = [write, overlapping, good, *bad]
    assert stale(replies, [Window(["k"], 2, 2)]) == []
    for window in [Window(["other"], 2, 2), Window(["k"], 3, 4), Window(["k"], 0, 1)]:
        assert stale(replies, [window]) == bad


def on_each_primary(cluster, commands):
    """The reply to each command, from the one primary that does not redirect it."""
    served = []
    for primary in cluster.primaries():
        pipeline = cluster.connect(primary).pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        replies = enumerate(pipeline.execute(raise_on_error=False))
        served += [it for it in replies if not isinstance(it[1], redis.exceptions.MovedError)]
    assert sorted(index for index, _ in served) == list(range(len(commands)))
    return [reply for _, reply in sorted(served)]


def store_sessions(cluster):
    commands = [("SET", key, value, "PXAT", DEADLINE) for key, value in SESSIONS.items()]
    assert set(on_each_primary(cluster, commands)) == {True}


def expect_sessions(cluster):
    assert on_each_primary(cluster, [("GET", key) for key in SESSIONS]) == [*SESSIONS.values()]
    assert set(on_each_primary(cluster, [("PEXPIRETIME", key) for key in SESSIONS])) == {DEADLINE}


def confirm(cluster, position):
    """Gives the primary, its counters, and a time such that its replica has every earlier write."""
    primary, moment = cluster.primary(position), time.monotonic()
    [replica] = [cluster.connect(it) for it in cluster.members(position) if it is not primary]
    offset = cluster.connect(primary).info("replication")["master_repl_offset"]
    wait_until("it has them", lambda: replica.info("replication")["slave_repl_offset"] >= offset)
    return primary, cluster.connect(primary).keys("count:*"), moment


def kill_primary(cluster, history, position):
    old, keys, confirmed = confirm(cluster, position)
    old.host.kill()
    history.windows.append(Window(keys, confirmed, time.monotonic()))
    cluster.await_failover(position, old)
    history.check()
    cluster.replace(old)
    cluster.wait_for_replicas(position)


def cut_off_primary(cluster, history, position):
    """The clients still reach it, and nothing else does."""
    old, keys, confirmed = confirm(cluster, position)
    with cluster.brief_node_timeout():
        others = [it.host for it in cluster.nodes + cluster.sentinels if it is not old]
        for host in others:
            old.host.cut_from(host)
        history.windows.append(Window(keys, confirmed, time.monotonic() + TIMEOUT_MS / 1000))
        new = cluster.connect(cluster.await_failover(position, old))
        wait_until("the new primary writes", lambda: new.incr(keys[0]), redis.RedisError)
        with pytest.raises(redis.exceptions.ClusterDownError, match="cut off"):
            cluster.connect(old).get(keys[0])
        for host in others:
            old.host.join(host)
        cluster.wait_for_replicas(position)
    history.check()


def test_no_client_reads_a_stale_value_through_kills_a_partition_growth_and_shrinking(
    network, binary, tmp_path
):
    cluster = Positions(network, tmp_path, binary, 3)
    cluster.start()
    cluster.wait_until_settled()
    store_sessions(cluster)
    history = History(network.add("clients", 100), cluster.nodes[0].host.name, tmp_path)
    history.check()

    kill_primary(cluster, history, 0)
    cut_off_primary(cluster, history, 1)

    assert cluster.run_hook(cluster.objects(4))
    cluster.wait_until_settled()
    history.check()
    expect_sessions(cluster)
    assert 0 < len(confirm(cluster, 3)[1]) < len(KEYS)

    # The position that leaves dies once all others have a list without it.
    last, leaver = cluster.connect(cluster.nodes[5]), cluster.primary(3)

    def kill_the_leaver(_):
        is_left_out = leaver.host.name not in last.config_get("cluster-nodes")["cluster-nodes"]
        if is_left_out and len(history.windows) == 2:
            kill_primary(cluster, history, 3)

    assert cluster.run_hook(cluster.objects(3), kill_the_leaver)
    assert (len(cluster.nodes), len(history.windows)) == (6, 3)
    history.check()
    expect_sessions(cluster)
    groups = [set(cluster.connect(it).sentinel_masters()) for it in cluster.sentinels]
    assert groups == [{"position-0", "position-1", "position-2"}] * 3


def test_with_tls_a_primarys_new_pod_has_the_replica_promoted(network, binary, tmp_path):
    (tmp_path / "tls").mkdir()
    tls = make_certificates(tmp_path / "tls", "*.ebbcache-nodes.default.svc.cluster.local")
    secret = {"existingSecret": "tls", "clientCertificates": True}
    cluster = Positions(network, tmp_path, binary, 2, tls=secret)
    cluster.tls = tls | {"ssl_check_hostname": False}
    cluster.start()
    cluster.wait_until_settled()
    store_sessions(cluster)
    old, *_ = confirm(cluster, 1)
    cluster.replace(old)
    cluster.wait_until_settled()
    assert cluster.primary(1) is not old
    expect_sessions(cluster)
