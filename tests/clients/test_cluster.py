"""redis-py's cluster client, with its default options, on three nodes."""

import pytest
from redis.cluster import RedisCluster

KEYS = [f"key:{number}" for number in range(100)]


@pytest.fixture(params=[2, 3])
def cluster(url, request):
    with RedisCluster.from_url(url, decode_responses=True, protocol=request.param) as client:
        client.flushall()
        yield client


def test_a_pipeline_spreads_over_all_nodes_and_a_scan_finds_every_key(cluster):
    with cluster.pipeline() as pipeline:
        for key in KEYS:
            pipeline.set(key, key)
        assert all(pipeline.execute())
    assert cluster.mget_nonatomic(KEYS) == KEYS
    assert sorted(cluster.scan_iter()) == sorted(KEYS)
    sizes = [cluster.dbsize(target_nodes=node) for node in cluster.get_primaries()]
    assert len(sizes) == 3 and all(sizes) and sum(sizes) == len(KEYS)


def test_transactions_and_scripts_go_to_the_slot_of_their_keys(cluster):
    add = cluster.register_script("return redis.call('INCRBY', KEYS[1], ARGV[1])")
    for tag in "abc":
        with cluster.pipeline(transaction=True) as pipeline:
            assert pipeline.incr(f"{{{tag}}}x").incr(f"{{{tag}}}y").execute() == [1, 1]
        assert add(keys=[f"{{{tag}}}x"], args=[4]) == 5


def test_a_shard_message_reaches_its_subscriber(cluster):
    with cluster.pubsub() as subscriber:
        subscriber.ssubscribe("a")
        node = cluster.get_node_from_key("a")
        assert subscriber.get_sharded_message(timeout=30, target_node=node)["type"] == "ssubscribe"
        assert cluster.spublish("a", "hello") == 1
        assert subscriber.get_sharded_message(timeout=30, target_node=node)["data"] == "hello"


def test_a_message_published_on_any_node_reaches_the_subscriber(cluster):
    with cluster.pubsub() as subscriber:
        subscriber.subscribe("news")
        assert subscriber.get_message(timeout=30)["type"] == "subscribe"
        for node in cluster.get_primaries():
            cluster.publish("news", node.name, target_nodes=node)
            assert subscriber.get_message(timeout=30)["data"] == node.name


def test_the_reports_parse(cluster):
    assert len(cluster.cluster_nodes()) == 3
    assert len(cluster.cluster_shards()) == 3
    assert cluster.cluster_info()["cluster_state"] == "ok"
