"""redis-py on the TLS port."""

import os
from pathlib import Path

import pytest
import redis

FOLDER = Path(os.environ["CERTIFICATES"])
IDENTITY = {"ssl_certfile": FOLDER / "client.crt", "ssl_keyfile": FOLDER / "client.key"}


def connect(**options):
    port = int(os.environ["EBBCACHE_TLS_PORT"])
    authority = str(FOLDER / "ca.crt")
    return redis.Redis("127.0.0.1", port, ssl=True, ssl_ca_certs=authority, **options)


def test_a_pipeline_of_large_values_comes_back_whole():
    value = bytes(range(256)) * 1000
    with connect(**IDENTITY) as client:
        pipeline = client.pipeline()
        for n in range(20):
            pipeline.set(f"k{n}", value).get(f"k{n}")
        assert pipeline.execute() == [True, value] * 20


def test_a_subscriber_hears_a_client_of_the_plain_port(admin):
    with connect(**IDENTITY) as client, client.pubsub() as listener:
        listener.subscribe("news")
        assert listener.get_message(timeout=30)["type"] == "subscribe"
        assert admin.publish("news", "hello") == 1
        assert listener.get_message(timeout=30)["data"] == b"hello"


def test_a_client_without_a_certificate_is_refused():
    with connect(retry=None) as client, pytest.raises(redis.ConnectionError):
        client.ping()
