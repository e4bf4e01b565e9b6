"""The container image, under podman."""

import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import redis

from podman import IMAGE
from support import (
    DEPLOY,
    PASSWORD,
    ROOT,
    attempt,
    connect,
    make_certificates,
    run,
    wait_until,
    wait_until_ready,
)

LOOPBACK = ["--bind", "127.0.0.1", "--metrics-bind", "127.0.0.1"]
LIMIT = 128 << 20


def test_it_is_small_and_runs_unprivileged_with_only_its_volume_writable(podman):
    assert podman.inspect(IMAGE)["Size"] < 20_000_000
    container = podman.start(args=LOOPBACK)
    wait_until_ready()
    process = Path(f"/proc/{podman.inspect(container)['State']['Pid']}")
    assert "\nUid:\t65534\t65534\t65534\t65534\n" in (process / "status").read_text()
    files = ["data", "etc/ebbcache.conf", "usr/local/bin/ebbcache"]
    assert [(process / "root" / name).stat().st_uid for name in files] == [65534, 0, 0]
    assert connect().save()
    assert (process / "root/data/dump.rdb").is_file()


def test_the_build_stage_is_given_all_that_cargo_reads(podman, tmp_path):
    checkout, copy = tmp_path / "checkout", tmp_path / "copy"
    for name in run("git", "ls-files", cwd=ROOT).splitlines():
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, checkout / name, follow_symlinks=False)
    (tmp_path / "Dockerfile").write_text("FROM scratch\nCOPY . .\n")
    files = [f"--file={tmp_path}/Dockerfile", f"--ignorefile={DEPLOY}/Dockerfile.dockerignore"]
    podman("build", "--network=none", *files, f"--output=type=local,dest={copy}", checkout)
    assert not (copy / "docs").exists()
    run("cargo", "tree", "--locked", "--offline", "--package=ebbcache", cwd=copy)
    for crate in ["protocol", "engine", "server"]:
        for source in (copy / crate / "src").rglob("*.rs"):
            for name in re.findall(r'include(?:_str|_bytes)?!\(\s*"(.*?)"', source.read_text()):
                assert (source.parent / name).is_file(), f"{source} embeds {name}"
    run(copy / "deploy/gather-image.sh", shutil.which("true"), tmp_path / "image")


def test_workers_and_maxmemory_follow_the_limits(podman):
    podman.start([f"--memory={LIMIT}", "--cpus=1"], LOOPBACK)
    wait_until_ready()
    info = connect().info()
    assert (info["threads"], info["maxmemory"]) == (1, LIMIT * 70 // 100)


def test_it_resolves_names(podman):
    podman.start(["--add-host=cache:127.0.0.1"], [*LOOPBACK, "--cluster-nodes", "cache:6379"])
    wait_until_ready()
    assert connect().info()["cluster_enabled"] == 1


@pytest.fixture
def stranger():
    """Runs redis-cli on another host, to which this one is 192.0.2.1."""
    name = f"ebbcache-{os.getpid()}"
    run("ip", "netns", "add", name)
    for line in [
        f"link add near type veth peer name far netns {name}",
        "address add 192.0.2.1/24 dev near",
        "link set near up",
        f"-n {name} address add 192.0.2.2/24 dev far",
        f"-n {name} link set far up",
    ]:
        run("ip", *line.split())
    client = ["ip", "netns", "exec", name, "redis-cli", "-h", "192.0.2.1"]
    yield lambda *words: attempt(*client, *words).stdout.strip()
    run("ip", "link", "delete", "near")
    run("ip", "netns", "delete", name)


def test_another_host_is_refused_until_there_is_a_password(podman, stranger):
    podman.start()
    wait_until_ready()
    refusal = stranger("SET", "k", "v")
    assert refusal.startswith("DENIED") and "Set a password with --requirepass" in refusal
    local = connect()
    assert local.get("k") is None
    local.config_set("requirepass", PASSWORD)
    assert stranger("PING").startswith("NOAUTH")
    assert stranger("-a", PASSWORD, "SET", "k", "v") == "OK"


def test_a_mounted_config_adds_to_the_defaults_of_the_image(podman, stranger, tmp_path):
    (tmp_path / "conf").write_text("requirepass secret\n")
    mount = [f"--volume={tmp_path}/conf:/etc/ebbcache.conf:ro"]
    container = podman.start(mount, ["--port", "7000"])
    wait_until_ready("192.0.2.1")
    assert stranger("-p", "7000", "-a", "secret", "PING") == "PONG"
    assert podman.is_healthy(container) and "only loopback" not in podman("logs", container)
    podman.remove_containers()

    (tmp_path / "conf").write_text("bind 127.0.0.1 -::1\n")
    container = podman.start(mount)
    wait_until("it says why none can connect", lambda: "only loopback" in podman("logs", container))


def test_the_health_check_needs_to_know_none_of_the_flags(podman, tmp_path):
    make_certificates(tmp_path, "127.0.0.1")
    tmp_path.chmod(0o755)
    ports = "--port 0 --tls-port 7000 --metrics-port 0 --requirepass secret"
    files = "--tls-cert-file /t/tls.crt --tls-key-file /t/tls.key --tls-ca-cert-file /t/ca.crt"
    container = podman.start([f"--volume={tmp_path}:/t:ro"], f"{ports} {files}".split())
    wait_until("it is healthy", lambda: podman.is_healthy(container))
    podman("kill", "--signal=STOP", container)
    assert not podman.is_healthy(container)


def test_it_is_healthy_while_it_loads(podman, tmp_path, spawn):
    container = podman.start([f"--volume={tmp_path}:/data:U"], LOOPBACK)
    wait_until_ready()
    connect().mset({index: random.Random(index).randbytes(100) for index in range(10_000)})
    podman("stop", container)
    # A pipe holds back the snapshot's end.
    (tmp_path / "dump.rdb").rename(tmp_path / "whole")
    os.mkfifo(tmp_path / "dump.rdb")
    feed = "{ head -c -100 whole; read -r _; tail -c 100 whole; } >dump.rdb"
    feeder = spawn("sh", "-c", feed, cwd=tmp_path, stdin=subprocess.PIPE)
    podman("start", container)
    wait_until("it is healthy", lambda: podman.is_healthy(container))
    assert connect().info()["loading"] == 1
    feeder.stdin.close()
    wait_until_ready()
    assert connect().dbsize() == 10_000


def queue_strings(pipeline, key, chance):
    pipeline.set(key, chance.randbytes(8000))
    return 8000


def queue_any_type(pipeline, key, chance):
    size, count = chance.choice([(40, 5), (300, 20), (3000, 10), (100_000, 1)])
    items = [chance.randbytes(size) for _ in range(count)]
    match chance.randrange(5):
        case 0:
            pipeline.set(key, b"".join(items), ex=3600)
        case 1:
            pipeline.hset(key, mapping=dict(enumerate(items)))
        case 2:
            pipeline.rpush(key, *items)
        case 3:
            pipeline.sadd(key, *items)
        case 4:
            pipeline.zadd(key, dict.fromkeys(items, 1))
    return size * count


def write(client, queue, total_bytes, prefix):
    """Gives the number of writes that were refused for lack of memory."""
    chance, written, refused = random.Random(1), 0, 0
    while written < total_bytes:
        pipeline = client.pipeline(transaction=False)
        for _ in range(50):
            written += queue(pipeline, f"{prefix}:{written}", chance)
        errors = [it for it in pipeline.execute(raise_on_error=False) if isinstance(it, Exception)]
        assert all(isinstance(it, redis.exceptions.OutOfMemoryError) for it in errors), errors[0]
        refused += len(errors)
    return refused


@pytest.mark.parametrize("queue", [queue_strings, queue_any_type])
@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru"])
def test_it_survives_ten_times_its_memory_and_a_restart(podman, policy, queue):
    limits = [f"--memory={LIMIT}", f"--memory-swap={LIMIT}"]
    container = podman.start(limits, [*LOOPBACK, "--maxmemory-policy", policy])
    wait_until_ready()
    client = connect()
    refused = write(client, queue, 10 * LIMIT, "before")
    info = client.info()
    evicts = policy != "noeviction"
    assert (refused == 0, info["evicted_keys"] > 0) == (evicts, evicts)
    assert info["used_memory"] > LIMIT // 2
    keys = client.dbsize()

    podman("stop", "--time=120", container)
    state = podman.inspect(container)["State"]
    assert (state["ExitCode"], state["OOMKilled"]) == (0, False)
    podman("start", container)
    wait_until_ready()
    client = connect()
    # Loaded values are laid out anew, so the last few may not fit.
    assert 0.9 * keys <= client.dbsize() <= keys
    write(client, queue, LIMIT, "after")
    assert podman.is_healthy(container)
