"""A model of the little of Kubernetes that the chart relies on. Its pods are real containers.

It is as slow as Kubernetes may be, wherever that could matter: a removed pod serves for a while, its
volume outlives it, and a changed ConfigMap reaches each running pod at a time of its own.
"""

import base64
import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from podman import Podman
from support import DEPLOY, PASSWORD, fetch, run, wait_until

CHART = DEPLOY / "helm/ebbcache"
Object = dict[str, Any]

# Hands each call to `Cluster.kubectl`, and waits for its status and output.
KUBECTL = """#!/bin/sh
{ printf '%s\\t' "$@"; echo; } >"$CALLS"
read -r status output || exit
printf '%b' "$output"
exit "$status"
"""


def helm_values(**values: Any) -> str:
    return json.dumps(
        {"image": {"repository": "ebbcache"}, "auth": {"password": PASSWORD}} | values
    )


def render_all(**values: Any) -> list[Object]:
    text = run("helm", "template", "ebbcache", CHART, "--values=-", input=helm_values(**values))
    return list(yaml.safe_load_all(text))


def render(**values: Any) -> dict[str, Object]:
    """The chart's objects by kind."""
    return {it["kind"]: it for it in render_all(**values)}


def expand(text: str, variables: dict[str, str]) -> str:
    """As Kubernetes does in a container's command, arguments and variables."""
    return re.sub(
        r"\$\$|\$\((\w+)\)", lambda it: variables.get(it[1], it[0]) if it[1] else "$", text
    )


def environment(container: Object, pod_name: str) -> dict[str, str]:
    variables: dict[str, str] = {}
    for it in container["env"]:
        assert "value" in it or it["valueFrom"] == {"fieldRef": {"fieldPath": "metadata.name"}}
        variables[it["name"]] = expand(it.get("value", pod_name), variables)
    return variables


def host(ordinal: int) -> str:
    return f"127.0.1.{ordinal + 1}"


class Cluster:
    def __init__(self, podman: Podman, folder: Path, objects: dict[str, Object]) -> None:
        self.podman, self.folder = podman, folder
        self.spec = objects["StatefulSet"]["spec"]
        self.config = objects.get("ConfigMap", {}).get("data")
        self.is_resizing = False
        self.secrets: dict[str, dict[str, str]] = {}
        if secret := objects.get("Secret"):
            data = {key: base64.b64decode(it).decode() for key, it in secret["data"].items()}
            self.secrets[secret["metadata"]["name"]] = data
        self.pods: dict[int, str] = {}
        self.claims: set[int] = set()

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
        self.claims.add(ordinal)
        variables = environment(container, f"ebbcache-{ordinal}")
        options = [f"--env={name}={value}" for name, value in variables.items()]
        options.append("--user={runAsUser}:{runAsGroup}".format(**pod["securityContext"]))
        options.append(f"--memory={container['resources']['limits']['memory'].rstrip('i')}")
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

    def run_hook(self, objects: dict[str, Object], after_call: Callable[[list[str]], bool]) -> bool:
        """Runs the resize Job, and kills it if `after_call` says so. Tells whether it succeeded."""
        [container] = objects["Job"]["spec"]["template"]["spec"]["containers"]
        variables = environment(container, "resize")
        command = [expand(word, variables) for word in container["command"]]
        for name, text in {"kubectl": KUBECTL, "sleep": "#!/bin/sh\n"}.items():
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o755)
        from_job, to_model = os.pipe()
        variables |= {"PATH": f"{self.folder}:{os.environ['PATH']}", "CALLS": f"/dev/fd/{to_model}"}
        pipes = {"stdin": subprocess.PIPE, "pass_fds": [to_model], "text": True, "bufsize": 1}
        with subprocess.Popen(command, env=variables, **pipes) as job, open(from_job) as calls:
            os.close(to_model)
            try:
                for count, line in enumerate(calls):
                    assert count < 100, "the Job is stuck"
                    words = line.split("\t")[:-1]
                    status, output = self.kubectl(words)
                    if after_call(words):
                        return False
                    print(status, output.replace("\n", "\\n"), file=job.stdin)
                return job.wait() == 0
            finally:
                job.kill()

    def kubectl(self, words: list[str]) -> tuple[int, str]:
        match words:
            case ["get", "pods,persistentvolumeclaims", *_]:
                return 0, self.list_and_remove_one()
            case ["get", _, "ebbcache", *_, query]:
                return 0, {
                    "jsonpath={.spec.replicas}": str(self.spec["replicas"]),
                    "jsonpath={.metadata.generation} {.status.observedGeneration}": "1 1",
                    r"jsonpath={.data.nodes\.conf}": (self.config or {}).get("nodes.conf", ""),
                    "jsonpath={.metadata.annotations.resizing}": "yes" * self.is_resizing,
                }[query]
            case ["annotate", "configmap", "ebbcache", *_, change]:
                self.is_resizing = {"resizing=yes": True, "resizing-": False}[change]
            case ["scale", "statefulset", "ebbcache", _, present, "--replicas", wanted]:
                assert int(present) == self.spec["replicas"]
                self.spec["replicas"] = int(wanted)
                self.start_pods()
            case ["patch", "configmap", "ebbcache", "--patch", patch]:
                self.config = json.loads(patch)["data"]
            case ["exec", pod, "--container", "ebbcache", "--", *command]:
                ordinal = int(pod.removeprefix("ebbcache-"))
                result = self.podman.attempt("exec", self.pods[ordinal], *command)
                self.fill(ordinal, {"name": "cluster"})
                return result.returncode, result.stdout
            case _:
                raise AssertionError(f"the model lacks kubectl {words}")
        return 0, ""

    def list_and_remove_one(self) -> str:
        names = [f"pod/ebbcache-{it}" for it in self.pods]
        names += [f"persistentvolumeclaim/data-ebbcache-{it}" for it in self.claims]
        deletes_claims = self.spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete"
        if max(self.pods) >= self.spec["replicas"]:
            self.stop_pod(max(self.pods))
        elif deletes_claims and (last := max(self.claims)) >= self.spec["replicas"]:
            self.claims.remove(last)
            shutil.rmtree(self.files(last, "data"))
        return "\n".join(names)
