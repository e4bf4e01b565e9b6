"""Nodes and three Sentinels, started as the chart or the Compose file describes them.

Each is a plain process on a host of its own, with folders in place of its volumes.
"""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import redis

from network import Host, Network
from rendering import environment, expand, render_all
from support import DEPLOY, PASSWORD, connect, fetch, peer_programs, run, wait_until

NAME = "ebbcache"
DOWN_AFTER_SECONDS = 2


@dataclass
class Container:
    command: list[str]
    variables: dict[str, str]

    def mount(self, volumes: dict[str, Path]) -> "Container":
        def moved(word: str) -> str:
            for target, source in volumes.items():
                if word.removeprefix("--include=").startswith(target):
                    return word.replace(target, str(source), 1)
            return word

        variables = {name: moved(value) for name, value in self.variables.items()}
        return Container([moved(word) for word in self.command], variables)


@dataclass
class Member:
    host: Host
    data: Path
    # Each but the last must succeed before the next starts.
    containers: list[Container]

    def start(self) -> None:
        self.data.mkdir(exist_ok=True)
        self.find_role()
        self.restart()

    def find_role(self) -> None:
        for container in self.containers[:-1]:
            self.host.start(container.command, container.variables, self.data)
            wait_until("the role is found", lambda: self.host.programs[-1].poll() is not None)
            assert self.host.programs.pop().returncode == 0

    def restart(self) -> None:
        """As after a crash: only the last container runs again."""
        self.host.kill()
        self.host.start(self.containers[-1].command, self.containers[-1].variables, self.data)

    def stop(self) -> None:
        self.host.programs[-1].terminate()
        assert self.host.programs.pop().wait() == 0

    def remove(self) -> None:
        self.host.kill()
        shutil.rmtree(self.data)


class Group:
    def __init__(self, network: Network, folder: Path, binary: Path, peer: str) -> None:
        self.network, self.folder = network, folder
        self.path = {"PATH": f"{peer_programs(peer)}:{os.environ['PATH']}"}
        self.nodes: list[Member] = []
        self.sentinels: list[Member] = []
        self.tls: dict[str, Any] = {}
        # As in the image, the server cannot rewrite its config file.
        config = shutil.copy(DEPLOY / "container.conf", folder)
        script = 'mount --bind -o ro "$1" "$1" && exec "$0" "$@" --unixsocket socket --threads 2'
        self.entrypoint = ["sh", "-c", script, str(binary), str(config)]

    def add(self, name: str, number: int, containers: list[Container]) -> None:
        for container in containers:
            container.variables |= self.path
        member = Member(self.network.add(name, number), self.folder / f"data{number}", containers)
        (self.nodes if len(containers) > 1 else self.sentinels).append(member)

    def add_chart(self, **values: Any) -> None:
        """The folder `tls` stands for the Secret of that name."""
        (self.folder / "auth").mkdir()
        (self.folder / "auth/password").write_text(PASSWORD)
        sentinel = {"enabled": True, "downAfterSeconds": DOWN_AFTER_SECONDS}
        objects = render_all(**{"replicas": 3, "sentinel": sentinel} | values)
        for it in [it for it in objects if it["kind"] == "StatefulSet"]:
            for ordinal in range(it["spec"]["replicas"]):
                self.add_pod(f"{it['metadata']['name']}-{ordinal}", it["spec"])

    def add_pod(self, name: str, stateful_set: dict[str, Any]) -> None:
        pod, number = stateful_set["template"]["spec"], len(self.network.hosts) + 2
        folders = {
            it["name"]: self.folder / (it["name"] if "secret" in it else f"{it['name']}{number}")
            for it in pod["volumes"]
        }
        for folder in folders.values():
            folder.mkdir(exist_ok=True)
        containers = []
        for spec in pod.get("initContainers", []) + pod["containers"]:
            variables = environment(spec, name)
            words = [expand(word, variables) for word in spec.get("command") or spec["args"]]
            command = words if "command" in spec else self.entrypoint + words
            volumes = {it["mountPath"]: folders[it["name"]] for it in spec["volumeMounts"]}
            containers.append(Container(command, variables).mount(volumes))
        self.add(
            f"{name}.{stateful_set['serviceName']}.default.svc.cluster.local", number, containers
        )

    def add_compose(self) -> None:
        command = ["docker-compose", "--file", DEPLOY / "compose.sentinel.yaml", "config"]
        text = run(*command, "--format=json", env=os.environ | {"REDISCLI_AUTH": PASSWORD})
        services = json.loads(text)["services"]

        def container(service: dict[str, Any], folders: dict[str, Path]) -> Container:
            words = (service.get("entrypoint") or self.entrypoint) + service["command"]
            variables = service["environment"] | {"DOWN_AFTER_MS": f"{DOWN_AFTER_SECONDS}000"}
            volumes = {
                it["target"]: Path(it["source"]) if it["type"] == "bind" else folders[it["source"]]
                for it in service["volumes"]
            }
            return Container(words, variables).mount(volumes)

        for name, service in services.items():
            if address := (service["networks"]["default"] or {}).get("ipv4_address"):
                number = int(address.rpartition(".")[2])
                steps = [*(services[it] for it in service.get("depends_on", [])), service]
                folders = {name: self.folder / f"data{number}"}
                self.add(address, number, [container(step, folders) for step in steps])

    def start(self) -> None:
        """The primary comes last, so it finds replicas that have nothing to lose."""
        for member in self.sentinels + self.nodes[::-1]:
            member.start()
        for sentinel in self.sentinels:
            self.hurry(sentinel)

    def hurry(self, sentinel: Member) -> None:
        # Sentinel waits for several such periods before it corrects a returning primary.
        hurry = ["SENTINEL", "DEBUG", "INFO-PERIOD", 2000, "PUBLISH-PERIOD", 500]
        # After a stall of its machine, it would not act for 30 seconds.
        hurry += ["TILT-PERIOD", 2000]
        client = self.connect(sentinel)
        wait_until("it runs", lambda: client.execute_command(*hurry), redis.RedisError)

    def connect(self, member: Member) -> redis.Redis:
        port = 6379 if member in self.nodes else 26379
        options = {"password": PASSWORD, "decode_responses": True, "protocol": 2}
        return connect(member.host.address, port=port, **options, **self.tls)

    def named_by(self, sentinel: Member, group: str = NAME) -> Member:
        name, _ = self.connect(sentinel).sentinel_get_master_addr_by_name(group, True)
        [node] = [it for it in self.nodes if it.host.name == name]
        return node

    def is_settled(self) -> bool:
        return self.follow_one_primary(NAME, self.nodes)

    def follow_one_primary(self, group: str, nodes: list[Member]) -> bool:
        """Whether the Sentinels know each other, and one primary that the other nodes follow."""
        primary = self.named_by(self.sentinels[0], group).host.name
        for client in map(self.connect, self.sentinels):
            view = client.sentinel_master(group, True)
            if (view["ip"], view["flags"], view["num-other-sentinels"]) != (primary, "master", 2):
                return False
            replicas = client.sentinel_slaves(group)
            states = [(it["flags"], it["master-host"], it["master-link-status"]) for it in replicas]
            if states != [("slave", primary, "ok")] * (len(nodes) - 1):
                return False
        linked = [self.connect(it).info().get("master_link_status") == "up" for it in nodes]
        is_ready = all(fetch(f"http://{it.host.address}:9379/readyz") for it in nodes)
        return sum(linked) == len(nodes) - 1 and is_ready

    def settle(self) -> Member:
        """Gives the primary."""
        wait_until("the group is settled", self.is_settled, despite=redis.RedisError)
        return self.named_by(self.sentinels[0])

    def confirm(self, primary: Member, key: str) -> None:
        """Writes a key that every node has."""
        replies = self.connect(primary).pipeline(transaction=False).set(key, 1).wait(2, 0).execute()
        assert replies == [True, 2]

    def keys(self) -> list[list[str]]:
        return [sorted(self.connect(node).keys()) for node in self.nodes]
