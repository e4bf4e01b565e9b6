"""The server under test is started by `tests/tests/clients`, which passes its port."""

import os
import time

import pytest
import redis


@pytest.fixture(scope="session")
def url():
    return f"redis://127.0.0.1:{os.environ['EBBCACHE_PORT']}"


@pytest.fixture(autouse=True)
def admin(url):
    """A client of its own, on a server that it has emptied."""
    with redis.Redis.from_url(url, decode_responses=True) as client:
        client.flushall()
        yield client


@pytest.fixture(scope="session")
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.01)

    return wait
