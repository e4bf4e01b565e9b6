"""valkey-glide, whose core is in Rust, with both protocols."""

import asyncio
from urllib.parse import urlsplit

import glide
import pytest


@pytest.fixture(params=[glide.ProtocolVersion.RESP2, glide.ProtocolVersion.RESP3])
def connect(url, request):
    async def connect(**options):
        config = glide.GlideClientConfiguration(
            [glide.NodeAddress("127.0.0.1", urlsplit(url).port)],
            protocol=request.param,
            request_timeout=30_000,
            advanced_config=glide.AdvancedGlideClientConfiguration(connection_timeout=30_000),
            **options,
        )
        return await glide.GlideClient.create(config)

    return connect


def with_client(connect, body, **options):
    async def main():
        client = await connect(**options)
        try:
            await asyncio.wait_for(body(client), 60)
        finally:
            await client.close()

    asyncio.run(main())


def test_replies_of_each_type_are_understood(connect):
    async def body(client):
        assert await client.client_getname() == b"shop"
        assert max(await asyncio.gather(*(client.incr("n") for _ in range(200)))) == 200
        await client.hset("h", {"a": "1"})
        assert await client.hgetall("h") == {b"a": b"1"}
        await client.zadd("z", {"ada": 2.5})
        assert await client.zrange_withscores("z", glide.RangeByIndex(0, -1)) == {b"ada": 2.5}
        entry = await client.xadd("s", [("f", "v")])
        await client.xgroup_create("s", "g", "0")
        assert await client.xreadgroup({"s": ">"}, "g", "c") == {b"s": {entry: [[b"f", b"v"]]}}

    with_client(connect, body, client_name="shop", database_id=3)


def test_batches_and_scripts(connect, admin):
    async def body(client):
        await client.watch(["n"])
        admin.set("n", 5)
        assert await client.exec(glide.Batch(is_atomic=True).incr("n"), True) is None
        assert await client.exec(glide.Batch(is_atomic=False).incr("n").get("n"), True) == [6, b"6"]
        admin.script_flush()
        script = glide.Script("return redis.call('INCRBY', KEYS[1], ARGV[1])")
        assert await client.invoke_script(script, keys=["n"], args=["4"]) == 10

    with_client(connect, body)


@pytest.mark.parametrize("connect", [glide.ProtocolVersion.RESP3], indirect=True)
def test_a_subscription_is_renewed_after_a_disconnection(connect, admin):
    async def body(client):
        for text in ["before", "after"]:
            while not admin.publish("news", text):
                await asyncio.sleep(0.01)
            assert (await client.get_pubsub_message()).message == text.encode()
            assert admin.client_kill_filter(_type="pubsub") == 1

    config = glide.GlideClientConfiguration
    channels = {config.PubSubChannelModes.Exact: {"news"}}
    with_client(
        connect, body, pubsub_subscriptions=config.PubSubSubscriptions(channels, None, None)
    )
