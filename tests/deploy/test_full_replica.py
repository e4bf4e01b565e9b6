"""A replica in a container no larger than that of its primary, both with default memory settings."""

import contextlib
import hashlib
import itertools

import pytest
import redis

from support import connect, wait_until

LIMIT = 64 << 20
TEXT = '{"state": "active", "roles": ["reader", "writer"]}, ' * 40
# It writes more than the container's memory, and leaves one value.
OVERWRITE = "for i = 1, 50000 do redis.call('SET', 'one', ARGV[1]) redis.call('INCR', 'n') end"


@pytest.fixture
def start(podman):
    """Gives a client of a new container, which must be running when the test ends."""
    containers = []

    def start(port, flags=""):
        flags += " --maxmemory-policy allkeys-lru"
        limits = [f"--memory={LIMIT}", f"--memory-swap={LIMIT}"]
        flags += f" --bind 127.0.0.1 --port {port} --metrics-port 0"
        containers.append(podman.start(limits, flags.split()))
        client = connect(port=port)
        wait_until("it answers", client.info, despite=redis.RedisError)
        return client

    yield start
    for container in containers:
        state = podman.inspect(container)["State"]
        assert (state["Running"], state["OOMKilled"]) == (True, False)
        with open(f"/proc/{state['Pid']}/status") as status:
            print(next(line for line in status if line.startswith("VmHWM")))


def value_of(key):
    """About 4 KB, which compress to under a third."""
    return (hashlib.shake_128(key).hexdigest(1000) + TEXT).encode()


def write(client, keys, count):
    """Some may be refused, while nothing can be evicted."""
    for _ in range(count // 50):
        with contextlib.suppress(redis.exceptions.OutOfMemoryError):
            client.mset({key: value_of(key) for key in itertools.islice(keys, 50)})


def catch_up(replica, primary):
    def is_equal():
        info = replica.info()
        assert "master_link_stopped_because" not in info, info
        offsets = info["slave_repl_offset"], primary.info()["master_repl_offset"]
        is_in_step = info["master_link_status"] == "up" and offsets[0] == offsets[1]
        return is_in_step and replica.dbsize() == primary.dbsize()

    wait_until("it has every key", is_equal, despite=redis.BusyLoadingError)


def test_it_holds_all_of_a_primary_that_is_full_of_compressed_values(start):
    primary, keys = start(6379), (b"key:%d" % number for number in itertools.count())

    def is_full():
        write(primary, keys, 2000)
        info = primary.info()
        return info["compressed_stored_bytes"] > 0.75 * info["maxmemory"]

    # Writes then wait for compression, so it comes to hold as much however busy the machine is.
    primary.config_set("maxmemory-policy", "noeviction")
    wait_until("it is full", is_full)
    primary.config_set("maxmemory-policy", "allkeys-lru")
    wait_until("it evicts", lambda: write(primary, keys, 5000) or primary.info()["evicted_keys"])

    replica = start(6380, "--replicaof 127.0.0.1 6379")
    catch_up(replica, primary)
    for _ in range(4):
        write(primary, keys, 2500)
        catch_up(replica, primary)
    assert (primary.info()["sync_full"], replica.info()["evicted_keys"]) == (1, 0)
    sample = primary.scan(count=100)[1]
    assert sample and replica.mget(sample) == [value_of(key) for key in sample]


def test_a_script_that_overwrites_one_key_without_end_stops_neither(start):
    primary, replica = start(6379), start(6380, "--replicaof 127.0.0.1 6379")
    catch_up(replica, primary)
    primary.eval(OVERWRITE, 0, TEXT)
    catch_up(replica, primary)
    assert replica.mget("one", "n") == [TEXT.encode(), b"50000"]
