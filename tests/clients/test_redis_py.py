"""redis-py: values, pipelines, locks, pub/sub, its parsers, and its client-side cache."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
import redis.asyncio
from redis.cache import CacheConfig


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def client(url, request):
    with redis.Redis.from_url(url, protocol=request.param, decode_responses=True) as client:
        yield client


def test_each_type_comes_back_as_it_was_stored(client):
    client.set("string", "é", ex=100)
    client.hset("hash", mapping={"a": 1, "b": 2})
    client.rpush("list", 1, 2)
    client.sadd("set", "a", "b")
    client.zadd("zset", {"a": 1.5})
    assert client.get("string") == "é"
    assert 0 < client.ttl("string") <= 100
    assert client.hgetall("hash") == {"a": "1", "b": "2"}
    assert client.lrange("list", 0, -1) == ["1", "2"]
    assert client.smembers("set") == {"a", "b"}
    assert client.zscore("zset", "a") == 1.5
    assert sorted(client.scan_iter(match="*s*t", count=1)) == ["list", "set", "zset"]


@pytest.mark.parametrize("transaction", [False, True])
def test_a_pipeline_reports_each_result_in_its_place(client, transaction):
    pipeline = client.pipeline(transaction=transaction)
    for _ in range(1000):
        pipeline.incr("n")
    *counts, error, last = pipeline.lpop("n").get("n").execute(raise_on_error=False)
    assert counts == list(range(1, 1001))
    assert str(error).startswith("WRONGTYPE")
    assert last == "1000"


def test_a_watched_pipeline_fails_after_another_client_writes(client, admin):
    with client.pipeline() as pipeline:
        pipeline.watch("k")
        admin.set("k", "theirs")
        pipeline.multi()
        with pytest.raises(redis.WatchError):
            pipeline.set("k", "ours").execute()
    assert client.get("k") == "theirs"


def test_a_lock_admits_one_thread_at_a_time(client):
    def add_one(_):
        with client.lock("lock", timeout=30, sleep=0.001):
            client.set("n", int(client.get("n") or 0) + 1)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add_one, range(100)))
    assert client.get("n") == "100"


def test_only_its_owner_extends_or_releases_a_lock(client, wait_until):
    first, second = client.lock("lock", timeout=100), client.lock("lock", timeout=100)
    assert first.acquire()
    assert not second.acquire(blocking=False)
    client.script_flush()
    assert first.extend(100)
    assert client.ttl("lock") > 100
    client.pexpire("lock", 1)
    wait_until(lambda: second.acquire(blocking=False))
    with pytest.raises(redis.exceptions.LockNotOwnedError):
        first.release()
    second.release()
    assert not client.exists("lock")


def test_a_subscriber_hears_of_an_expiry(client):
    client.config_set("notify-keyspace-events", "Ex")
    with client.pubsub() as subscriber:
        subscriber.psubscribe("__keyevent@*__:expired")
        assert subscriber.get_message(timeout=30)["type"] == "psubscribe"
        client.set("session", "v", px=1)
        assert subscriber.get_message(timeout=30)["data"] == "session"


def test_the_replies_meant_for_operators_are_parsed(client, admin):
    client.client_setname("app")
    client.config_set("slowlog-log-slower-than", 0)
    with admin.monitor() as monitor:
        client.set("k", "a b")
        assert monitor.next_command()["command"] == "SET k a b"
    assert len(client.slowlog_get(2)) == 2
    assert client.client_info()["name"] == "app"
    assert "app" in [line["name"] for line in client.client_list()]
    assert client.info()["db0"]["keys"] == 1
    assert client.command()["get"]["arity"] == 2


def test_the_asyncio_client_waits_for_an_element(url):
    async def hand_over():
        async with redis.asyncio.Redis.from_url(url) as client:
            popped, _ = await asyncio.gather(client.blpop("jobs", 4), client.rpush("jobs", "a"))
            return tuple(popped)

    assert asyncio.run(hand_over()) == (b"jobs", b"a")


@pytest.mark.parametrize(
    ("change", "after"),
    [(["SET", "k", "new"], b"new"), (["PEXPIRE", "k", 1], None), (["FLUSHALL"], None)],
)
def test_the_client_side_cache_serves_reads_until_a_change(url, admin, wait_until, change, after):
    admin.set("k", "old")
    with redis.Redis.from_url(url, protocol=3, cache_config=CacheConfig()) as caching:
        hits = admin.info()["keyspace_hits"]
        assert [caching.get("k") for _ in range(10)] == [b"old"] * 10
        assert admin.info()["keyspace_hits"] == hits + 1
        admin.execute_command(*change)
        wait_until(lambda: caching.get("k") == after)
