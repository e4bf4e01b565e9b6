"""Podman with a store of its own, set up to work even inside another container."""

import json
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from support import DEPLOY, attempt, run

IMAGE = "localhost/ebbcache"
LIMITS = ["--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]


class Podman:
    def __init__(self, folder: Path) -> None:
        self.context = folder / "build"
        self.command = [
            *("podman", "--storage-driver=vfs", "--cgroup-manager=cgroupfs", "--runtime=runc"),
            *("--events-backend=none", f"--root={folder}/root", f"--runroot={folder}/run"),
            f"--tmpdir={folder}/tmp",
        ]

    def __call__(self, *words: object) -> str:
        return run(*self.command, *words).strip()

    def attempt(self, *words: object) -> subprocess.CompletedProcess[str]:
        return attempt(*self.command, *words)

    def build(self, base: str, tag: str) -> None:
        """Builds the Dockerfile's stage FROM `base`, with the files in `context` as its build stage."""
        stages = (DEPLOY / "Dockerfile").read_text().split("\nFROM ")
        [stage] = [it for it in stages if it.startswith(f"{base}\n")]
        text = f"FROM scratch AS build\nCOPY image /image\nFROM {stage}"
        (self.context / "Dockerfile").write_text(text)
        offline = ["--network=none", "--pull=never", "--layers=false"]
        self("build", "--format=docker", *offline, *LIMITS, f"--tag={tag}", self.context)

    def start(self, options: Iterable[object] = (), args: Iterable[object] = ()) -> str:
        """Starts the image in the tests' own network, with no privilege. Gives the container's id."""
        confined = ["--read-only", "--read-only-tmpfs=false", "--cap-drop=all"]
        return self.start_image(IMAGE, ["--network=host", *confined, *options], args)

    def start_image(self, image: str, options: Iterable[object], args: Iterable[object]) -> str:
        usual = ["--detach", "--pull=never", "--log-driver=k8s-file", "--http-proxy=false"]
        return self("run", *usual, *LIMITS, *options, image, *args)

    def inspect(self, name: str) -> dict[str, Any]:
        return json.loads(self("inspect", name))[0]

    def is_healthy(self, container: str) -> bool:
        return self.attempt("healthcheck", "run", container).returncode == 0

    def remove_containers(self) -> None:
        """Prints their logs first, which pytest shows if the test has failed."""
        for container in self("ps", "--all", "--quiet").split():
            log = self.attempt("logs", "--tail=20", container)
            print(log.stdout, log.stderr)
            self("rm", "--force", "--time=0", "--volumes", container)
