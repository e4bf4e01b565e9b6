"""What three cluster clients have seen of shared counters, and whether any of it was stale.

A counter only rises, even if a client repeats a request or one arrives late. So a reply is stale if
it is below a count that any client had been given before the request began. All times are from
the machine's one monotonic clock.
"""

import os
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from network import Host
from support import PASSWORD, wait_until

HERE = Path(__file__).parent
NODE_MODULES = Path(str(shutil.which("promtool"))).parents[1] / "node/node_modules"
KEYS = [f"count:{index}" for index in range(36)]
CLIENTS = {
    "redis-py": [sys.executable, HERE / "counting_client.py", "redis-py"],
    "valkey-glide": [sys.executable, HERE / "counting_client.py", "valkey-glide"],
    "ioredis": ["node", HERE / "counting-client.js"],
}


@dataclass(frozen=True)
class Reply:
    client: str
    command: str
    key: str
    start: float
    end: float
    count: int


@dataclass(frozen=True)
class Window:
    """The writes that a failover may lose."""

    keys: Collection[str]
    answered_after: float
    begun_before: float

    def covers(self, write: Reply) -> bool:
        is_within = write.end > self.answered_after and write.start < self.begun_before
        return is_within and write.key in self.keys


def stale(replies: list[Reply], windows: list[Window]) -> list[Reply]:
    writes = [it for it in replies if it.command == "incr"]
    kept = [it for it in writes if not any(window.covers(it) for window in windows)]
    events = [(it.start, False, it) for it in replies] + [(it.end, True, it) for it in kept]
    floors, found = defaultdict(int), []
    for _, is_acknowledged, reply in sorted(events, key=lambda event: event[:2]):
        if is_acknowledged:
            floors[reply.key] = max(floors[reply.key], reply.count)
        elif reply.count - (reply.command == "incr") < floors[reply.key]:
            found.append(reply)
    return found


class History:
    def __init__(self, host: Host, seed: str, folder: Path) -> None:
        self.host, self.replies, self.windows = host, [], []
        self.logs = {client: folder / f"{client}.log" for client in CLIENTS}
        self.offsets = dict.fromkeys(CLIENTS, 0)
        variables = os.environ | {"REDISCLI_AUTH": PASSWORD, "NODE_PATH": str(NODE_MODULES)}
        for client, command in CLIENTS.items():
            self.logs[client].touch()
            host.start([*command, seed, self.logs[client], *KEYS], variables, folder)

    def read_logs(self) -> None:
        for client, path in self.logs.items():
            with path.open("rb") as log:
                log.seek(self.offsets[client])
                lines = [line for line in log if line.endswith(b"\n")]
            self.offsets[client] += sum(map(len, lines))
            for line in map(bytes.decode, lines):
                command, key, start, end, outcome = line.split(maxsplit=4)
                if outcome.startswith("failed"):
                    print(client, line, end="")
                else:
                    times = float(start), float(end)
                    self.replies.append(Reply(client, command, key, *times, int(outcome)))

    def check(self) -> None:
        """Waits until each client has raised and read each counter once more."""
        since, seen = time.monotonic(), len(self.replies)
        missing = {(it, name, key) for it in CLIENTS for name in ["incr", "get"] for key in KEYS}

        def all_are_served() -> bool:
            assert all(it.poll() is None for it in self.host.programs), "a client has died"
            self.read_logs()
            fresh = [it for it in self.replies[seen:] if it.start > since]
            missing.difference_update((it.client, it.command, it.key) for it in fresh)
            return not missing

        wait_until("every client is served", all_are_served)
        assert stale(self.replies, self.windows)[:5] == []
