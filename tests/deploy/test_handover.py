"""The steps of docs/replication.md that need no Sentinel, each while a client writes."""

import pytest
import redis

from support import PASSWORD, Counter, connect, peer_programs, wait_until

OLD, NEW = 6379, 6380


def client(port):
    return connect(port=port, password=PASSWORD, decode_responses=True)


def wait_for(port, **fields):
    def has_them():
        return fields.items() <= client(port).info("replication").items()

    wait_until(f"{port} has {fields}", has_them, despite=redis.RedisError)


@pytest.fixture
def start(spawn, binary, tmp_path):
    def start(product, port, *flags):
        folder = tmp_path / str(port)
        folder.mkdir(exist_ok=True)
        ours = [binary, "--metrics-port", 0]
        theirs = [peer_programs(product) / "redis-server", "--repl-diskless-sync-delay", 0]
        common = ["--bind", "127.0.0.1", "--port", port, "--requirepass", PASSWORD]
        server = spawn(*(ours if product == "ebbcache" else theirs), *common, *flags, cwd=folder)
        wait_until("it answers", lambda: client(port).ping(), despite=redis.RedisError)
        return server

    return start


@pytest.fixture
def start_pair(start):
    def start_pair(product):
        old = start(product, OLD)
        client(OLD).set("session", "ada", ex=1000)
        start("ebbcache", NEW, "--replicaof", "127.0.0.1", OLD, "--masterauth", PASSWORD)
        wait_for(NEW, master_link_status="up")
        return old

    return start_pair


def hand_over(source, target):
    assert client(source).pipeline(transaction=False).set("a", 1).wait(1, 0).execute()[1] == 1
    counter = Counter(client(source))
    client(source).execute_command("FAILOVER", "TO", "127.0.0.1", target, "TIMEOUT", 30_000)
    count = counter.last()
    wait_for(source, role="slave", master_link_status="up")
    assert client(target).incr("count") == count + 1
    assert client(target).ttl("session") > 0


@pytest.mark.parametrize("product", ["redis", "valkey", "old-redis"])
def test_a_live_migration_and_its_rollback_lose_no_write(start_pair, product):
    start_pair(product)
    client(OLD).config_set("masterauth", PASSWORD)
    hand_over(OLD, NEW)
    hand_over(NEW, OLD)


def test_a_migration_without_failover_loses_no_write(start_pair):
    start_pair("redis")
    counter = Counter(client(OLD))
    client(OLD).client_pause(60_000, all=False)
    end = client(OLD).info()["master_repl_offset"]
    wait_until("it has every write", lambda: client(NEW).info()["slave_repl_offset"] >= end)
    client(NEW).replicaof("NO", "ONE")
    client(OLD).shutdown(nosave=True)
    assert int(client(NEW).get("count")) == counter.last()


def test_an_upgrade_restarts_each_server_while_it_is_the_replica(start_pair, start):
    old = start_pair("ebbcache")
    client(OLD).config_set("masterauth", PASSWORD)
    hand_over(OLD, NEW)
    old.terminate()
    old.wait()
    client(NEW).set("meanwhile", 1)
    # Nothing but its folder says that it is a replica now.
    start("ebbcache", OLD, "--masterauth", PASSWORD)
    wait_for(OLD, master_link_status="up")
    assert client(NEW).info()["sync_full"] == 0
    hand_over(NEW, OLD)
    assert client(OLD).get("meanwhile") == "1"


def test_a_user_for_replicas_needs_only_two_commands(start):
    start("ebbcache", OLD)
    client(OLD).execute_command("ACL", "SETUSER", "copier", "on", ">pw", "+psync", "+replconf")
    login = ["--masteruser", "copier", "--masterauth", "pw"]
    start("ebbcache", NEW, "--replicaof", "127.0.0.1", OLD, *login)
    wait_for(NEW, master_link_status="up")


def test_a_dead_primary_returns_as_a_replica_of_the_one_promoted_by_hand(start_pair, start):
    old = start_pair("ebbcache")
    old.kill()
    old.wait()
    client(NEW).replicaof("NO", "ONE")
    start("ebbcache", OLD, "--replicaof", "127.0.0.1", NEW, "--masterauth", PASSWORD)
    wait_for(OLD, master_link_status="up")
    assert client(OLD).get("session") == "ada"
