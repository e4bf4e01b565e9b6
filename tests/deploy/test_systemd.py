"""The systemd unit. No systemd runs it, but its command is run and its system calls are watched."""

import os
import re
import shutil
import signal
import socket

import pytest
import redis

from support import (
    DEPLOY,
    PATIENCE_SECONDS,
    attempt,
    connect,
    fetch,
    make_certificates,
    run,
    wait_until,
)

UNIT = DEPLOY / "ebbcache.service"
INSTALLED = "/usr/local/bin/ebbcache"


def values(name):
    return re.findall(rf"^{name}=(.*)$", UNIT.read_text(), re.MULTILINE)


def system_calls(name):
    """Those of a group such as @system-service."""
    if not name.startswith("@"):
        return {name}
    lines = run("systemd-analyze", "syscall-filter", name).splitlines()[1:]
    members = [line.strip() for line in lines if line.strip() and "#" not in line]
    return set().union(*map(system_calls, members))


def allowed_calls():
    allowed = set()
    for line in values("SystemCallFilter"):
        named = set().union(*map(system_calls, line.lstrip("~").split()))
        allowed = allowed - named if line.startswith("~") else allowed | named
    return allowed


def test_systemd_finds_no_fault_and_little_exposure(binary, tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace(INSTALLED, str(binary)))
    result = attempt("systemd-analyze", "verify", unit)
    assert (result.returncode, result.stderr) == (0, "")
    run("systemd-analyze", "security", "--offline=true", "--threshold=12", unit)


@pytest.fixture
def supervisor(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notifications:
        notifications.bind(str(tmp_path / "notify"))
        notifications.settimeout(PATIENCE_SECONDS)
        yield notifications


def wait_for(supervisor, state):
    while state not in supervisor.recv(4096).decode().split():
        pass


def test_the_server_reports_readiness_and_keeps_to_the_filters(binary, tmp_path, spawn, supervisor):
    tls = make_certificates(tmp_path, "127.0.0.1")
    files = "tls-cert-file tls.crt\ntls-key-file tls.key\ntls-ca-cert-file ca.crt\n"
    files += "tls-auto-reload-interval 1\n"
    limits = "maxmemory 4mb\nmaxmemory-policy allkeys-lru\nunixsocket socket\nunixsocketperm 700\n"
    (tmp_path / "ebbcache.conf").write_text(f"port 0\ntls-port 6379\n{files}{limits}")
    [command] = values("ExecStart")
    command = command.replace(INSTALLED, str(binary)).replace("%d", str(tmp_path)).split()
    trace = [shutil.which("strace"), "--follow-forks", "--output=trace", "--output-append-mode"]
    variables = {"NOTIFY_SOCKET": supervisor.getsockname()}

    # The second run loads what the first one saved.
    for expected in [None, b"v"]:
        tracer = spawn(*trace, *command, cwd=tmp_path, env=variables)
        wait_for(supervisor, "READY=1")
        client = connect(**tls)
        pid = client.info()["process_id"]
        try:
            assert client.get("k") == expected
            for index in range(60):
                client.setrange(f"large:{index}", 100_000, "x")
            assert client.save() and client.flushall(asynchronous=True)
            assert client.eval("return redis.call('SET', KEYS[1], 'v')", 1, "k") == b"OK"
            assert fetch("http://127.0.0.1:9379/metrics")
            renewed = connect(**make_certificates(tmp_path, "127.0.0.1"))
            wait_until("it has the new certificate", renewed.ping, redis.ConnectionError)
        finally:
            os.kill(pid, signal.SIGTERM)
        wait_for(supervisor, "STOPPING=1")
        assert tracer.wait(PATIENCE_SECONDS) == 0

    calls = (tmp_path / "trace").read_text()
    made = set(re.findall(r"^\d+ +(\w+)\(", calls, re.MULTILINE))
    assert {"accept4", "fsync"} <= made
    assert made - allowed_calls() == set()
    families = set(re.findall(r" socket\((\w+)", calls))
    assert families <= set(values("RestrictAddressFamilies")[0].split())
    assert not re.search(r"PROT_WRITE\|PROT_EXEC|mprotect\(.*PROT_EXEC", calls)
