"""A 128 MB container with default settings, under traffic that presses on its memory."""

import contextlib
import hashlib
import random
import resource
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from support import PATIENCE_SECONDS, connect, wait_until, wait_until_ready

MB = 1 << 20
LIMIT = 128 * MB
POLICIES = ["noeviction", "allkeys-lru"]
OutOfMemory = redis.exceptions.OutOfMemoryError

WRITE_MANY = """
local value = string.rep('s', 1000)
for i = 1, tonumber(ARGV[2]) do redis.call('SET', ARGV[1] .. i, value) end
local found = 0
for i = 1, tonumber(ARGV[2]) do found = found + redis.call('EXISTS', ARGV[1] .. i) end
return found"""
WRITE_ARGUMENTS = """
for i, key in ipairs(KEYS) do redis.call('SET', key, ARGV[i]) end
return redis.call('EXISTS', unpack(KEYS))"""
HOLD_ALL_KEYS = "redis.call('DBSIZE') for i = 1, 2e8 do end"
FILL_LUA = "local t = {} for i = 1, 1e9 do t[i] = string.rep('x', 1e4) .. i end"


@pytest.fixture
def start(podman):
    """Gives a client of the new container, which must be running when the test ends."""
    containers = []

    def start(policy):
        limits = [f"--memory={LIMIT}", f"--memory-swap={LIMIT}"]
        flags = f"--bind 127.0.0.1 --metrics-bind 127.0.0.1 --maxmemory-policy {policy}"
        containers.append(podman.start(limits, flags.split()))
        wait_until_ready()
        return connect()

    yield start
    state = podman.inspect(containers[0])["State"]
    assert (state["Running"], state["OOMKilled"]) == (True, False)
    with open(f"/proc/{state['Pid']}/status") as status:
        print(next(line for line in status if line.startswith("VmHWM")))


def encode(*words):
    words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(it), it) for it in words)


def dial():
    return socket.create_connection(("127.0.0.1", 6379), timeout=PATIENCE_SECONDS)


def together(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


def send_all(requests):
    """Gives the number of one-line replies that were refusals for lack of memory."""
    refused = 0
    with dial() as connection, connection.makefile("rb") as replies:
        for first in range(0, len(requests), 500):
            batch = requests[first : first + 500]
            connection.sendall(b"".join(batch))
            errors = [
                line for line in (replies.readline() for _ in batch) if line[:1] not in (b"+", b":")
            ]
            assert all(line.startswith(b"-OOM command not allowed") for line in errors), errors[0]
            refused += len(errors)
    return refused


def value_of(key):
    """It does not compress, so that the cache fills."""
    return hashlib.shake_128(key.encode()).digest(1000)


def write_strings(prefix, count):
    keys = (f"{prefix}:{index}" for index in range(count))
    return send_all([encode("SET", key, value_of(key)) for key in keys])


def fill(client):
    """Gives the names of 8,000 keys of 1 KB, which were there when it became full."""
    evicts = client.config_get("maxmemory-policy")["maxmemory-policy"] != "noeviction"
    for prefix in ["filler", "hot"] if evicts else ["hot", "filler"]:
        write_strings(prefix, 8000 if prefix == "hot" else LIMIT // 1200)
    info = client.info()
    assert info["used_memory"] > 0.95 * info["maxmemory"]
    return [f"hot:{index}" for index in range(8000)]


def check_mget(keys):
    """Says how many were found."""
    values = connect().mget(keys)
    assert all(value in (None, value_of(key)) for key, value in zip(keys, values, strict=True))
    return len(keys) - values.count(None)


def ask_and_hang_up(keys, seed, until):
    chance = random.Random(seed)
    requests = [encode("MGET", *keys[: 1000 * megabytes]) for megabytes in range(1, 9)]
    while not until():
        with dial() as connection, contextlib.suppress(ConnectionError):
            connection.sendall(chance.choice(requests))
            time.sleep(0.05)


def after(seconds):
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


def thin_out(kind, way):
    """Fills the cache with collections that are just past their packed size, and ends 3 in 4."""
    if kind == "ZADD":
        members = [word for index in range(150) for word in (index, f"member:{index:020}")]
    else:
        members = [f"member:{index:020}" for index in range(130)]
    template = encode(kind, "c:000000", *members)
    names = [b"c:%06d" % index for index in range(LIMIT // 5000)]
    send_all([template.replace(b"c:000000", name) for name in names])
    ending = [name for index, name in enumerate(names) if index % 4]
    send_all([encode("DEL", it) if way == "DEL" else encode("PEXPIRE", it, 1) for it in ending])


@pytest.mark.parametrize(("kind", "way"), [("ZADD", "DEL"), ("SADD", "PEXPIRE")])
@pytest.mark.parametrize("policy", POLICIES)
def test_strings_take_the_place_of_thinned_collections(start, policy, kind, way):
    client = start(policy)
    thin_out(kind, way)
    refused = write_strings("string", LIMIT // 1000)
    info = client.info()
    assert (refused > 0) == (policy == "noeviction")
    assert info["used_memory"] > 0.95 * info["maxmemory"]


@pytest.mark.parametrize("policy", POLICIES)
def test_clients_that_ask_for_megabytes_and_hang_up_cost_no_key(start, policy):
    client = start(policy)
    keys = fill(client)
    # Housekeeping would otherwise evict a few kilobytes for the last writes, some time later.
    client.delete(*[f"filler:{index}" for index in range(LIMIT // 1200)[-500:]])
    found, size, until = check_mget(keys), client.dbsize(), after(3)
    assert found > 7900
    rude = [lambda seed=seed: ask_and_hang_up(keys, seed, until) for seed in range(30)]
    assert together(lambda: check_mget(keys), *rude)[0] == found
    assert client.dbsize() == size


@pytest.mark.parametrize("is_full", [False, True])
def test_large_requests_and_replies_are_served(start, is_full):
    client = start("allkeys-lru")
    if is_full:
        fill(client)
    value = random.Random(1).randbytes(10 * MB)
    assert client.set("large", value)
    assert client.get("large") == value

    keys, transaction = [f"queued:{index}" for index in range(10_000)], client.pipeline()
    for key in keys:
        transaction.set(key, value_of(key))
    assert transaction.execute() == [True] * len(keys)
    assert check_mget(keys) > 0.99 * len(keys)

    def set_and_get(index):
        own = connect()
        return own.set(index, value[index:][:MB]) and own.get(index) == value[index:][:MB]

    assert all(together(*[lambda index=index: set_and_get(index) for index in range(20)]))
    assert client.info()["evicted_clients"] == 0


def test_a_value_of_half_the_container_is_stored_and_one_that_cannot_fit_is_refused(start):
    client = start("noeviction")
    assert client.set("half", random.Random(1).randbytes(LIMIT // 2))
    with pytest.raises(OutOfMemory):
        connect().set("another", bytes(LIMIT // 2))
    assert client.strlen("half") == LIMIT // 2


def test_data_takes_back_the_room_that_a_stalled_client_has_borrowed(start):
    client = start("allkeys-lru")
    with dial() as borrower:
        borrower.sendall(encode("SET", "never", bytes(80 * MB))[:-100])
        wait_until("it has been read", lambda: client.info()["used_memory_rss"] > 80 * MB)
        assert write_strings("string", 65_000) == 0
        info = client.info()
    assert (info["evicted_clients"], info["evicted_keys"]) == (1, 0)


def write_arguments(client, name):
    keys = [f"{name}:{index}" for index in range(1000)]
    return client.eval(WRITE_ARGUMENTS, len(keys), *keys, *map(value_of, keys))


def test_scripts_and_transactions_are_whole_in_a_full_cache(start):
    client = start("allkeys-lru")
    for name in "ab":
        client.sadd(name, *[f"{name}{index:0100}" for index in range(30_000)])
    write_strings("filler", 60_000)
    client.touch("a", "b")
    write_strings("more", 40_000)
    replies = client.pipeline().dbsize().set("k", 1).sunionstore("c", ["a", "b"]).execute()
    assert replies[1:] == [True, 60_000]
    assert client.eval(WRITE_MANY, 0, "script:", 4000) == 4000

    def run_scripts(number):
        return [write_arguments(connect(), f"{number}:{round}") for round in range(5)]

    jobs = [lambda number=number: run_scripts(number) for number in range(8)]
    assert together(*jobs) == [[1000] * 5] * 8


def test_two_thousand_pipelines_that_queue_behind_a_script_are_all_served(start):
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    client = start("allkeys-lru")
    client.config_set("busy-reply-threshold", 1000 * PATIENCE_SECONDS)
    pipeline = b"".join(encode("SET", key, value_of(key)) for key in fill(client)[:32])
    with contextlib.ExitStack() as stack:
        scripter, *writers = [stack.enter_context(dial()) for _ in range(2000)]
        wait_until("all are accepted", lambda: client.info()["connected_clients"] > 2000)
        scripter.sendall(encode("EVAL", HOLD_ALL_KEYS, 0))
        for writer in writers:
            writer.sendall(pipeline)
        for writer in writers:
            with writer.makefile("rb") as replies:
                assert replies.read(5 * 32) == b"+OK\r\n" * 32
        assert scripter.recv(100) == b"$-1\r\n"


def refusable(job):
    """For what may be refused, or closed, for its memory."""

    def attempt():
        with contextlib.suppress(OutOfMemory, ConnectionError, redis.exceptions.ConnectionError):
            job()

    return attempt


@pytest.mark.parametrize("policy", POLICIES)
def test_no_mix_of_data_clients_scripts_and_tracking_ends_it(start, policy):
    client, done = start(policy), threading.Event()
    keys = fill(client)

    def change_data():
        try:
            send_all([encode("DEL", f"filler:{index}") for index in range(LIMIT // 1200)])
            thin_out("ZADD", "DEL")
            client.bgsave()
            write_strings("string", LIMIT // 1000)
        finally:
            done.set()

    def repeat(job):
        def run():
            while not done.wait(0.1):
                job()

        return run

    def track():
        with dial() as connection:
            connection.sendall(encode("HELLO", 3) + encode("CLIENT", "TRACKING", "on"))
            name = random.randbytes(100).hex()
            connection.sendall(encode("MGET", *[f"{name}{index}" for index in range(3000)]))
            done.wait(1)

    def flood_a_subscriber():
        with dial() as subscriber:
            subscriber.sendall(encode("SUBSCRIBE", "news"))
            publisher = connect()
            for _ in range(300):
                publisher.publish("news", bytes(100_000))

    def write_from_scripts():
        assert connect().eval(WRITE_MANY, 0, "script:", 4000) == 4000
        assert write_arguments(connect(), "arguments") == 1000

    def never_read():
        with dial() as connection:
            connection.sendall(encode("MGET", *keys[:500]) * 100)
            done.wait(1)

    def ask_small():
        assert client.ping()
        assert client.get("hot:1") in (None, value_of("hot:1"))

    pressing = [
        track,
        flood_a_subscriber,
        write_from_scripts,
        never_read,
        lambda: connect().eval(FILL_LUA, 0),
        lambda: connect().set("large", bytes(8 * MB)),
        lambda: connect().set("medium", bytes(MB)),
        lambda: check_mget(keys),
    ]
    rude = [lambda seed=seed: ask_and_hang_up(keys, seed, done.is_set) for seed in range(10)]
    together(change_data, repeat(ask_small), *map(repeat, map(refusable, pressing)), *rude)
    wait_until("clients hold nothing", lambda: client.info()["mem_clients_charged"] < MB)
    wait_until("the save has ended", lambda: not client.info()["rdb_bgsave_in_progress"])
    # The last large writes may have made room for values that they only replaced.
    write_strings("after", 30_000)
    assert client.info()["used_memory"] > 0.9 * client.info()["maxmemory"]
    check_mget(keys)


def test_a_command_whose_work_and_reply_fit_only_apart_gets_an_answer(start):
    client = start("noeviction")
    send_all([encode("RPUSH", "list", value_of("element"))] * 70_000)
    sort = ["SORT", "list", "BY", "nosort", "LIMIT", 0]
    assert len(client.execute_command(*sort, 2000)) == 2000
    most = client.info()["mem_clients_limit"] // 1100
    with pytest.raises(OutOfMemory):
        client.execute_command(*sort, most)
