"""Real Sentinels watch the servers of the chart and of the Compose file, and fail them over."""

import os

import pytest
import redis

from group import NAME, Group
from network import Network
from support import PASSWORD, Counter, attempt, make_certificates, wait_until


@pytest.fixture
def group_under(binary, tmp_path):
    network = Network(tmp_path)
    yield lambda peer: Group(network, tmp_path, binary, peer)
    network.close()


def test_the_chart_keeps_its_keys_while_pods_are_replaced(group_under, tmp_path):
    group = group_under("valkey")
    (tmp_path / "tls").mkdir()
    tls = make_certificates(tmp_path / "tls", "*.ebbcache-nodes.default.svc")
    group.tls = tls | {"ssl_check_hostname": False}
    group.add_chart(tls={"existingSecret": "tls", "clientCertificates": True})
    group.start()
    first = group.settle()
    group.confirm(first, "kept")

    # Its replacement is there before the Sentinels have missed it.
    first.remove()
    first.start()
    second = group.settle()
    assert second is not first and group.keys() == [["kept"]] * 3

    for sentinel in group.sentinels:
        sentinel.remove()
    for sentinel in group.sentinels:
        sentinel.start()
    assert group.settle() is second

    # The manual's upgrade under Valkey's Sentinel.
    counter = Counter(group.connect(second))
    leader, order = group.connect(group.sentinels[0]), f"SENTINEL FAILOVER {NAME} COORDINATED"
    wait_until("it begins", lambda: leader.execute_command(*order.split()), redis.ResponseError)
    count = counter.last()
    wait_until("another is named", lambda: group.named_by(group.sentinels[0]) is not second)
    third = group.settle()
    # The reply to the last write may have been cut off.
    assert int(group.connect(third).get("count")) - count in (0, 1)

    # And under any Sentinel, which is also what a rolling upgrade does.
    counter = Counter(group.connect(third))
    third.stop()
    count = counter.last()
    third.remove()
    third.start()
    fourth = group.settle()
    assert fourth is not third and int(group.connect(fourth).get("count")) - count in (0, 1)


def test_a_primary_that_crashes_and_is_back_at_once_does_not_empty_its_replicas(group_under):
    group = group_under("valkey")
    group.add_compose()
    group.start()
    first = group.settle()
    group.confirm(first, "kept")
    first.restart()
    wait_until("another is named", lambda: group.named_by(group.sentinels[0]) is not first)
    assert group.settle() is not first and group.keys() == [["kept"]] * 3


def test_a_primary_that_is_cut_off_stops_writing_and_later_follows_its_successor(group_under):
    group = group_under("redis")
    group.add_compose()
    group.start()
    first = group.settle()
    group.confirm(first, "before")
    group.connect(first).config_set("min-replicas-to-write", 1, "min-replicas-max-lag", 2)

    def ask_apart(*words):
        variables = os.environ | {"REDISCLI_AUTH": PASSWORD}
        return attempt(*first.host.prefix, "redis-cli", *words, env=variables).stdout

    minority, witness = [first.host, group.sentinels[2].host], group.sentinels[0]
    for host in minority:
        host.move_to("apart")
    wait_until("it refuses writes", lambda: "NOREPLICAS" in ask_apart("SET", "lost", "1"))
    wait_until("another is named", lambda: group.named_by(witness) is not first)
    second = group.named_by(witness)
    wait_until("it writes", lambda: group.connect(second).set("during", 1), redis.RedisError)

    for host in minority:
        host.move_to("main")
    assert group.settle() is second and group.keys() == [["before", "during"]] * 3


def test_a_stack_that_stops_whole_comes_back_with_its_primary_and_its_keys(group_under):
    group = group_under("redis")
    group.add_compose()
    group.start()
    first = group.settle()
    group.confirm(first, "kept")
    first.find_role()
    assert group.settle() is first, "asking for the role of a running primary moved it"
    first.remove()
    first.start()
    second = group.settle()

    replicas = [it for it in group.nodes if it is not second]
    for member in group.sentinels + replicas:
        member.stop()
    group.connect(second).set("last", 1)
    second.stop()
    for member in [*group.sentinels, second]:
        member.start()
    wait_until("it serves", lambda: group.connect(second).exists("last"), redis.RedisError)
    for node in replicas:
        node.start()
    assert group.settle() is second and group.keys() == [["kept", "last"]] * 3

    sentinels = [(it.host.address, 26379) for it in group.sentinels]
    asker = redis.Sentinel(sentinels, sentinel_kwargs={"password": PASSWORD})
    assert asker.master_for(NAME, password=PASSWORD).delete("last") == 1
