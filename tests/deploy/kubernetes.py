"""A model of the little of Kubernetes that the chart relies on. Its pods are real containers.

A removed pod's volume is never deleted, since Kubernetes may be that slow.
"""

import base64
import os
from pathlib import Path

from podman import Podman
from rendering import Object, environment, expand
from resize_job import ControlPlane
from support import fetch, wait_until

PODS_MAX = 3


def host(ordinal: int) -> str:
    return f"127.0.1.{ordinal + 1}"


class Cluster(ControlPlane):
    def __init__(self, podman: Podman, folder: Path, objects: dict[str, Object]) -> None:
        super().__init__(folder, objects)
        self.podman = podman
        self.secrets: dict[str, dict[str, str]] = {}
        if secret := objects.get("Secret"):
            data = {key: base64.b64decode(it).decode() for key, it in secret["data"].items()}
            self.secrets[secret["metadata"]["name"]] = data
        self.pods: dict[int, str] = {}

    def files(self, ordinal: int, volume: str) -> Path:
        return self.folder / f"{volume}-{ordinal}"

    def fill(self, ordinal: int, volume: Object) -> None:
        folder = self.files(ordinal, volume["name"])
        folder.mkdir(exist_ok=True)
        source = self.secrets[volume["secret"]["secretName"]] if "secret" in volume else self.config
        for name, text in source.items():
            (folder / name).write_text(text)
            (folder / name).chmod(volume.get("secret", {}).get("defaultMode", 0o644))
            os.chown(folder / name, 0, self.spec["template"]["spec"]["securityContext"]["fsGroup"])

    def start_pods(self) -> None:
        for ordinal in range(self.spec["replicas"]):
            if ordinal not in self.pods:
                self.start_pod(ordinal)
        for ordinal in self.pods:
            self.wait_for_probes(ordinal)

    def start_pod(self, ordinal: int) -> None:
        pod = self.spec["template"]["spec"]
        [container] = pod["containers"]
        for volume in pod["volumes"]:
            if "emptyDir" not in volume:
                self.fill(ordinal, volume)
        self.files(ordinal, "data").mkdir(exist_ok=True)
        self.files(ordinal, "data").chmod(0o777)
        variables = environment(container, f"ebbcache-{ordinal}")
        options = [f"--env={name}={value}" for name, value in variables.items()]
        options.append("--user={runAsUser}:{runAsGroup}".format(**pod["securityContext"]))
        options.append(f"--memory={container['resources']['limits']['memory'].rstrip('i')}")
        domain = f"{self.spec['serviceName']}.default.svc.cluster.local"
        options += [f"--add-host=ebbcache-{it}.{domain}:{host(it)}" for it in range(PODS_MAX)]
        for mount in container["volumeMounts"]:
            mode = "ro" if mount.get("readOnly") else "rw"
            options.append(
                f"--volume={self.files(ordinal, mount['name'])}:{mount['mountPath']}:{mode}"
            )
        args = [expand(it, variables) for it in container.get("args", [])]
        address = [f"--bind={host(ordinal)}", f"--metrics-bind={host(ordinal)}"]
        self.pods[ordinal] = self.podman.start(options, args + address)

    def wait_for_probes(self, ordinal: int) -> None:
        [container] = self.spec["template"]["spec"]["containers"]
        ports = {port["name"]: port["containerPort"] for port in container["ports"]}
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"]:
            request = container[probe]["httpGet"]
            url = f"http://{host(ordinal)}:{ports[request['port']]}{request['path']}"
            wait_until(f"{url} answers", lambda url=url: fetch(url))

    def stop_pod(self, ordinal: int) -> None:
        self.podman("stop", "--time=60", self.pods.pop(ordinal))

    def restart_container(self, ordinal: int) -> None:
        """It finds its volumes as they were, where a new pod would get the latest ConfigMap."""
        self.podman("restart", "--time=60", self.pods[ordinal])
        self.wait_for_probes(ordinal)

    def match_pods_to_spec(self) -> None:
        for ordinal in [it for it in self.pods if it >= self.spec["replicas"]]:
            self.stop_pod(ordinal)
        self.start_pods()

    def address(self, ordinal: int) -> str:
        return host(ordinal)

    def execute(self, ordinal: int, command: list[str]) -> tuple[int, str]:
        if ordinal not in self.pods:
            return 1, ""
        result = self.podman.attempt("exec", self.pods[ordinal], *command)
        return result.returncode, result.stdout

    def refresh_config(self, ordinal: int) -> None:
        self.fill(ordinal, {"name": "cluster"})
