"""Hosts in network namespaces, on a bridge in the tests' own, which a partition can split."""

import os
import subprocess
from pathlib import Path

from support import run

SUBNET = "172.29.63"
BRIDGES = ["main", "apart"]
NOBODY = "02:00:00:00:00:ff"
# `ip netns exec` gives a program mounts of its own.
WITH_NAMES = 'mount --bind "$0" /etc/hosts && exec "$@"'


def ip(line: str) -> None:
    run("ip", *line.split())


class Host:
    def __init__(self, name: str, number: int, names: Path) -> None:
        self.name, self.address = name, f"{SUBNET}.{number}"
        self.namespace, self.link = f"ebbcache-{os.getpid()}-{number}", f"to{number}"
        self.prefix = ["ip", "netns", "exec", self.namespace, "sh", "-c", WITH_NAMES, str(names)]
        self.programs: list[subprocess.Popen[bytes]] = []
        ip(f"netns add {self.namespace}")
        ip(f"link add {self.link} up master main type veth peer name eth0 netns {self.namespace}")
        ip(f"-n {self.namespace} address add {self.address}/24 dev eth0")
        for link in ["lo", "eth0"]:
            ip(f"-n {self.namespace} link set {link} up")

    def start(self, command: list[str], variables: dict[str, str], folder: Path) -> None:
        self.programs.append(subprocess.Popen([*self.prefix, *command], env=variables, cwd=folder))

    def kill(self) -> None:
        while self.programs:
            program = self.programs.pop()
            program.kill()
            program.wait()

    def move_to(self, bridge: str) -> None:
        """Packets between the bridges are lost, and nobody is told."""
        ip(f"link set {self.link} master {bridge}")

    def cut_from(self, other: "Host") -> None:
        """Packets between these two are lost, and nobody is told. All others reach both."""
        for one, far in [(self, other), (other, self)]:
            ip(f"-n {one.namespace} neighbor replace {far.address} dev eth0 lladdr {NOBODY}")

    def join(self, other: "Host") -> None:
        for one, far in [(self, other), (other, self)]:
            ip(f"-n {one.namespace} neighbor delete {far.address} dev eth0")


class Network:
    def __init__(self, folder: Path) -> None:
        self.hosts: list[Host] = []
        self.names = folder / "hosts"
        for bridge in BRIDGES:
            # Otherwise a bridge takes the address of one of its links, which may leave.
            ip(
                f"link add name {bridge} address 02:00:00:00:00:0{BRIDGES.index(bridge)} type bridge"
            )
            ip(f"link set dev {bridge} up")
        ip(f"address add {SUBNET}.1/24 dev main")

    def add(self, name: str, number: int) -> Host:
        self.hosts.append(Host(name, number, self.names))
        # Appended, so that a program that is reading it misses no name.
        with self.names.open("a") as names:
            print(self.hosts[-1].address, name, file=names)
        return self.hosts[-1]

    def close(self) -> None:
        for host in self.hosts:
            host.kill()
            ip(f"link delete {host.link}")
            ip(f"netns delete {host.namespace}")
        for bridge in BRIDGES:
            ip(f"link delete dev {bridge}")
