"""The chart's cluster with replicas and Sentinels, as plain processes on hosts of their own."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import redis

from group import Group, Member
from network import Network
from rendering import Object, render
from resize_job import ControlPlane
from support import attempt, wait_until

SIZE = 2
# Until a test asks for a failover, no node counts as dead, however slow the machine is.
PATIENT_TIMEOUT_MS, PATIENT_DOWN_AFTER_MS = 60_000, 120_000
TIMEOUT_MS, DOWN_AFTER_MS = 1000, 2500


class Positions(Group, ControlPlane):
    def __init__(self, network: Network, folder: Path, binary: Path, count: int, **values: Any):
        self.values = values | {
            "cluster": {"enabled": True, "podsPerPosition": SIZE},
            "sentinel": {"enabled": True, "downAfterSeconds": PATIENT_DOWN_AFTER_MS // 1000},
            "settings": {"cluster-node-timeout": PATIENT_TIMEOUT_MS},
        }
        Group.__init__(self, network, folder, binary, "valkey")
        ControlPlane.__init__(self, folder, self.objects(count))
        self.add_chart(replicas=count * SIZE, **self.values)
        for ordinal in range(len(self.nodes)):
            self.refresh_config(ordinal)

    def objects(self, count: int) -> dict[str, Object]:
        return render(replicas=count * SIZE, **self.values)

    def members(self, position: int) -> list[Member]:
        return self.nodes[position * SIZE : (position + 1) * SIZE]

    def primary(self, position: int) -> Member:
        return self.named_by(self.sentinels[0], f"position-{position}")

    def primaries(self) -> list[Member]:
        return [self.primary(it) for it in range(len(self.nodes) // SIZE)]

    def wait_for_replicas(self, position: int) -> None:
        group, members = f"position-{position}", self.members(position)
        wait_until(group, lambda: self.follow_one_primary(group, members), redis.RedisError)

    def wait_until_settled(self) -> None:
        for position in range(len(self.nodes) // SIZE):
            self.wait_for_replicas(position)
        for client in map(self.connect, self.nodes):
            wait_until("it is settled", lambda it=client: it.info("cluster")["cluster_settled"])

    def replace(self, member: Member) -> None:
        """A new pod, which has the latest ConfigMap and no data."""
        member.remove()
        self.refresh_config(self.nodes.index(member))
        member.start()

    @contextlib.contextmanager
    def setting(self, members: list[Member], words: str, brief: int, usual: int) -> Iterator[None]:
        for member in members:
            self.connect(member).execute_command(*words.split(), brief)
        yield
        for member in members:
            self.connect(member).execute_command(*words.split(), usual)

    def brief_node_timeout(self) -> contextlib.AbstractContextManager[None]:
        words = "CONFIG SET cluster-node-timeout"
        return self.setting(self.nodes, words, TIMEOUT_MS, PATIENT_TIMEOUT_MS)

    def await_failover(self, position: int, old: Member) -> Member:
        """Has the Sentinels lose patience with a primary that is gone. Gives the new one."""
        group = f"position-{position}"
        words = f"SENTINEL SET {group} down-after-milliseconds"
        for client in map(self.connect, self.sentinels):
            # It also decides how soon a split vote is repeated.
            client.sentinel_set(group, "failover-timeout", DOWN_AFTER_MS)
        with self.setting(self.sentinels, words, DOWN_AFTER_MS, PATIENT_DOWN_AFTER_MS):
            for sentinel in self.sentinels:
                wait_until("it fails over", lambda it=sentinel: self.named_by(it, group) is not old)
        return self.primary(position)

    def match_pods_to_spec(self) -> None:
        while len(self.nodes) > self.spec["replicas"]:
            self.nodes.pop().remove()
        for ordinal in range(len(self.nodes), self.spec["replicas"]):
            self.add_pod(f"ebbcache-{ordinal}", self.spec)
            self.refresh_config(ordinal)
            self.nodes[ordinal].start()

    def address(self, ordinal: int) -> str:
        return self.nodes[ordinal].host.address

    def execute(self, ordinal: int, command: list[str]) -> tuple[int, str]:
        node = self.nodes[ordinal]
        assert command[:2] == ["ebbcache", "/etc/ebbcache.conf"]
        flags = [it.replace("/etc/ebbcache/cluster", str(self.lists(node))) for it in command[2:]]
        words, variables = [*self.entrypoint, *flags], node.containers[-1].variables
        result = attempt(*node.host.prefix, *words, env=variables, cwd=node.data)
        return result.returncode, result.stdout

    def lists(self, node: Member) -> Path:
        return node.data.with_name(node.data.name.replace("data", "cluster"))

    def refresh_config(self, ordinal: int) -> None:
        (self.lists(self.nodes[ordinal]) / "nodes.conf").write_text(self.config["nodes.conf"])

    def set_sentinel_variable(self, name: str, value: str) -> None:
        for sentinel in self.sentinels:
            [container] = sentinel.containers
            if container.variables[name] != value:
                container.variables[name] = value
                sentinel.remove()
                sentinel.start()
                self.hurry(sentinel)
