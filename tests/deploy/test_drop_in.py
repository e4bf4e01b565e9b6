"""The image that takes the place of Redis's or Valkey's, started in the ways that those are.

Each container has a network of its own, so these tests are strangers to it.
"""

from pathlib import Path

import pytest
import redis

from network import Network
from support import attempt, connect, peer_programs, wait_until

IMAGE = "localhost/ebbcache-drop-in"
TRUSTING = "EBBCACHE_PROTECTED_MODE=no"
CONFIG = "/etc/redis/redis.conf"


@pytest.fixture(scope="module", autouse=True)
def image(store):
    base = peer_programs("base").with_name("debian.tar")
    store(
        "import",
        "--change=ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin",
        base,
        "debian:bookworm-slim",
    )
    store.build("debian:bookworm-slim AS drop-in", IMAGE)


class Container:
    def __init__(self, podman, host, options, command):
        self.podman, self.address = podman, host.address
        network = f"--network=ns:/run/netns/{host.namespace}"
        self.id = podman.start_image(IMAGE, [network, *options], command)

    def log(self):
        return self.podman("logs", self.id)

    def shell(self, script):
        return self.podman("exec", self.id, "sh", "-c", script)

    def client(self, **options):
        client = connect(self.address, **options)
        wait_until("it answers", client.ping, despite=redis.RedisError)
        return client

    def user(self):
        return Path(f"/proc/{self.podman.inspect(self.id)['State']['Pid']}").stat().st_uid


@pytest.fixture
def start(podman, tmp_path_factory):
    network = Network(tmp_path_factory.mktemp("network"))

    def start(*options, command=()):
        host = network.add("host", len(network.hosts) + 2)
        return Container(podman, host, options, command)

    yield start
    podman.remove_containers()
    network.close()


def test_without_a_password_the_log_and_the_refusal_name_the_variable(start):
    container = start()
    wait_until("it is ready", lambda: "Ready to accept connections" in container.log())
    assert TRUSTING in container.log()
    assert TRUSTING in attempt("redis-cli", "-h", container.address, "PING").stdout
    assert container.shell("redis-cli ping; valkey-cli ping; pidof redis-server") == "PONG\nPONG\n1"


def test_it_has_the_save_points_of_redis(start, podman):
    container = start(f"--env={TRUSTING}")
    client = container.client()
    assert client.config_get("save") == {"save": "3600 1 300 100 60 10000"}
    assert client.set("k", "saved") and client.save() and client.set("k", "lost")
    podman("kill", container.id)
    podman("wait", container.id)
    podman("start", container.id)
    assert container.client().get("k") == b"saved"


def test_it_takes_over_a_folder_of_root_and_keeps_its_keys_there(start, podman, tmp_path):
    (tmp_path / "read-only").touch()
    volumes = [f"--volume={tmp_path}:/data", f"--volume={tmp_path}/read-only:/data/mounted:ro"]
    container = start(f"--env={TRUSTING}", *volumes, command=["--save", "60", "1"])
    client = container.client()
    assert "ebbcache_version" in client.info() and client.config_get("save") == {"save": "60 1"}
    assert container.user() == 999 and TRUSTING not in container.log()
    client.set("k", "v")
    podman("restart", "--time=60", container.id)
    assert container.client().get("k") == b"v"
    assert (tmp_path / "dump.rdb").stat().st_uid == 999


@pytest.mark.parametrize(
    ("options", "command", "user"),
    [
        (["--cap-drop=all", "--cap-add=setuid,setgid"], [CONFIG], 999),
        (["--user=valkey", "--read-only", "--cap-drop=all"], ["redis-server", CONFIG], 999),
        (["--user=1000", "--cap-drop=all"], ["redis-server", CONFIG], 1000),
        (["--cap-drop=all"], ["redis-server", "--requirepass", "secret"], 0),
        (["--env=VALKEY_EXTRA_FLAGS=--requirepass secret"], ["valkey-server"], 999),
        (["--env=P=secret"], ["sh", "-c", '[[ $P ]] && exec valkey-server --requirepass "$P"'], 0),
    ],
)
def test_each_form_of_command_starts_ebbcache(start, tmp_path, options, command, user):
    (tmp_path / "my.conf").write_text("requirepass secret\n")
    container = start(f"--volume={tmp_path}/my.conf:{CONFIG}:ro", *options, command=command)
    client = container.client(password="secret")
    assert "ebbcache_version" in client.info() and client.save()
    assert container.user() == user
    assert container.shell("VALKEYCLI_AUTH=secret valkey-cli ping") == "PONG"


def test_its_sentinel_watches_its_servers_under_a_user_that_it_does_not_know(start, tmp_path):
    primary = start(command=["--requirepass", "secret"])
    follow = f"--requirepass secret --masterauth secret --replicaof {primary.address} 6379"
    replica = start(command=follow.split())
    primary.client(password="secret")
    config = f"sentinel monitor group {primary.address} 6379 1\nsentinel auth-pass group secret\n"
    wait_until("it has a replica", lambda: "slave0" in primary.client(password="secret").info())
    (tmp_path / "sentinel.conf").write_text(config)
    options = ["--user=1000", "--cap-drop=all", f"--volume={tmp_path}:/data:U"]
    sentinel = start(*options, command=["redis-server", "sentinel.conf", "--sentinel"])
    client = sentinel.client(port=26379, protocol=2)
    order = ["SENTINEL", "FAILOVER", "group"]
    wait_until("it begins", lambda: client.execute_command(*order), despite=redis.ResponseError)
    wait_until("it is done", lambda: replica.client(password="secret").info()["role"] == "master")
