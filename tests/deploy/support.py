"""Running programs, waiting for them, and talking to a server."""

import contextlib
import shutil
import subprocess
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
PASSWORD = 'a "long" pass#word\\'
PATIENCE_SECONDS = 60


def attempt(*command: object, **options: Any) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    return subprocess.run(
        words, check=False, capture_output=True, text=True, timeout=180, **options
    )


def run(*command: object, **options: Any) -> str:
    """The output of a command that must succeed."""
    result = attempt(*command, **options)
    assert result.returncode == 0, f"{result.args}\n{result.stdout}{result.stderr}"
    return result.stdout


def peer_programs(peer: str) -> Path:
    """The folder of the programs of "redis", "old-redis" or "valkey"."""
    return Path(str(shutil.which("promtool"))).parents[1] / peer / "bin"


def wait_until(what: str, condition: Callable[[], object], despite: Any = ()) -> None:
    """An exception of the type `despite` means "not yet"."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        with contextlib.suppress(despite):
            if condition():
                return
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.05)


def fetch(url: str) -> str | None:
    """The page, or None unless the status is 200."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, timeout=PATIENCE_SECONDS) as response:
            return response.read().decode()
    except (urllib.error.URLError, ConnectionError):
        return None


def wait_until_ready(host: str = "127.0.0.1") -> None:
    wait_until(f"{host} is ready", lambda: fetch(f"http://{host}:9379/readyz"))


def connect(host: str = "127.0.0.1", **options: Any) -> redis.Redis:
    return redis.Redis(
        host, socket_timeout=PATIENCE_SECONDS, retry=Retry(NoBackoff(), 0), **options
    )


class Counter:
    """Raises the key "count" until the server turns it away."""

    def __init__(self, client: redis.Redis) -> None:
        self.count = client.incr("count")
        self.thread = threading.Thread(target=self.run, args=[client], daemon=True)
        self.thread.start()

    def run(self, client: redis.Redis) -> None:
        with contextlib.suppress(redis.RedisError):
            while True:
                self.count = client.incr("count")

    def last(self) -> int:
        """The last count that the server acknowledged."""
        wait_until("the writer is turned away", lambda: not self.thread.is_alive())
        return self.count


def make_certificates(folder: Path, host: str) -> dict[str, Any]:
    """Writes ca.crt, and tls.crt and tls.key for both sides. Gives a client's options."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"
    kind = "IP" if host[0].isdigit() else "DNS"
    signed = f"-CA ca.crt -CAkey ca.key -addext subjectAltName={kind}:{host}"
    run(*f"{new} -subj /CN=ca -keyout ca.key -out ca.crt".split(), cwd=folder)
    leaf = f"{new} -subj /CN=leaf -keyout tls.key -out tls.crt {signed}"
    run(*leaf.split(), "-addext", "basicConstraints=CA:FALSE", cwd=folder)
    (folder / "tls.key").chmod(0o644)
    files = {"ssl_ca_certs": "ca.crt", "ssl_certfile": "tls.crt", "ssl_keyfile": "tls.key"}
    return {"ssl": True} | {option: str(folder / name) for option, name in files.items()}
