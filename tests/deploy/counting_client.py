"""Raises and reads counters through a cluster client, until it is killed. `history.py` reads its log.

Usage: counting_client.py redis-py|valkey-glide HOST LOG KEY...
"""

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial

import glide
import redis

LANES = 3
PAUSE_SECONDS = 0.01
Commands = dict[str, Callable[[str], Awaitable[object]]]


async def connect_redis_py(host: str, password: str) -> Commands:
    client = redis.RedisCluster(host, 6379, password=password)
    return {name: partial(asyncio.to_thread, getattr(client, name)) for name in ["incr", "get"]}


async def connect_glide(host: str, password: str) -> Commands:
    glide.Logger.set_logger_config(glide.LogLevel.OFF)
    config = glide.GlideClusterClientConfiguration(
        [glide.NodeAddress(host, 6379)],
        credentials=glide.ServerCredentials(password),
        request_timeout=5000,
        advanced_config=glide.AdvancedGlideClusterClientConfiguration(connection_timeout=30_000),
    )
    client = await glide.GlideClusterClient.create(config)
    return {"incr": client.incr, "get": client.get}


async def count(commands: Commands, keys: list[str], log: int) -> None:
    while True:
        for key in keys:
            for name, command in commands.items():
                start = time.monotonic()
                try:
                    outcome = int(await command(key) or 0)
                except Exception as error:  # noqa: BLE001 (any failure means "not acknowledged")
                    outcome = f"failed {error!r}"
                os.write(log, f"{name} {key} {start} {time.monotonic()} {outcome}\n".encode())
            await asyncio.sleep(PAUSE_SECONDS)


async def main(library: str, host: str, path: str, *keys: str) -> None:
    connect = {"redis-py": connect_redis_py, "valkey-glide": connect_glide}[library]
    commands = await connect(host, os.environ["REDISCLI_AUTH"])
    log = os.open(path, os.O_WRONLY | os.O_APPEND)
    await asyncio.gather(*(count(commands, [*keys[it::LANES]], log) for it in range(LANES)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
