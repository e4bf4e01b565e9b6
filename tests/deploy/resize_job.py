"""Runs the chart's resize Job against a model of the API server. Subclasses supply the pods."""

import json
import os
import re
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

from rendering import Object, environment, expand
from support import PATIENCE_SECONDS, fetch

# Hands each call to `ControlPlane.answer`, and waits for its status and output.
RELAY = """#!/bin/sh
{ printf '%s\\t' "${0##*/}" "$@"; echo; } >"$CALLS"
read -r status output || exit
printf '%b' "$output"
exit "$status"
"""
METRICS = r"http://ebbcache-(\d+)\.ebbcache-nodes\.default\.svc\.cluster\.local:9379/metrics"


class ControlPlane(ABC):
    """A changed ConfigMap reaches each running pod only after the Job has asked it in vain."""

    def __init__(self, folder: Path, objects: dict[str, Object]) -> None:
        self.folder = folder
        self.spec = objects["StatefulSet"]["spec"]
        self.config = objects.get("ConfigMap", {}).get("data")
        self.is_resizing = False

    @abstractmethod
    def match_pods_to_spec(self) -> None: ...

    @abstractmethod
    def address(self, ordinal: int) -> str: ...

    @abstractmethod
    def execute(self, ordinal: int, command: list[str]) -> tuple[int, str]: ...

    @abstractmethod
    def refresh_config(self, ordinal: int) -> None: ...

    def set_sentinel_variable(self, name: str, value: str) -> None:
        raise AssertionError("there are no Sentinels")

    def metrics(self, ordinal: int) -> str | None:
        return fetch(f"http://{self.address(ordinal)}:9379/metrics")

    def run_hook(
        self,
        objects: dict[str, Object],
        after_call: Callable[[list[str]], object] = lambda _: False,
    ) -> bool:
        """Runs the Job, and kills it if `after_call` says so. Tells whether it succeeded."""
        [container] = objects["Job"]["spec"]["template"]["spec"]["containers"]
        variables = environment(container, "resize")
        command = [expand(word, variables) for word in container["command"]]
        programs = self.folder / "programs"
        programs.mkdir(exist_ok=True)
        for name in ["kubectl", "wget", "sleep"]:
            (programs / name).write_text(RELAY)
            (programs / name).chmod(0o755)
        from_job, to_model = os.pipe()
        variables |= {"PATH": f"{programs}:{os.environ['PATH']}", "CALLS": f"/dev/fd/{to_model}"}
        pipes = {"stdin": subprocess.PIPE, "pass_fds": [to_model], "text": True, "bufsize": 1}
        deadline = time.monotonic() + 3 * PATIENCE_SECONDS
        with subprocess.Popen(command, env=variables, **pipes) as job, open(from_job) as calls:
            os.close(to_model)
            try:
                for line in calls:
                    assert time.monotonic() < deadline, "the Job is stuck"
                    words = line.removeprefix("kubectl\t").split("\t")[:-1]
                    assert is_allowed(objects["Role"], words), f"the Job's role forbids {words}"
                    status, output = self.answer(words)
                    if after_call(words):
                        return False
                    print(status, output.replace("\n", "\\n"), file=job.stdin)
                return job.wait() == 0
            finally:
                job.kill()

    def answer(self, words: list[str]) -> tuple[int, str]:
        match words:
            case ["sleep", _]:
                time.sleep(0.2)
            case ["wget", *_, url] if found := re.fullmatch(METRICS, url):
                page = self.metrics(int(found[1]))
                return int(page is None), page or ""
            case ["get", _, "ebbcache", *_, query]:
                return 0, {
                    "jsonpath={.spec.replicas}": str(self.spec["replicas"]),
                    r"jsonpath={.data.nodes\.conf}": (self.config or {}).get("nodes.conf", ""),
                    "jsonpath={.metadata.annotations.resizing}": "yes" * self.is_resizing,
                }[query]
            case ["annotate", "configmap", "ebbcache", *_, change]:
                self.is_resizing = {"resizing=yes": True, "resizing-": False}[change]
            case ["scale", "statefulset", "ebbcache", _, present, "--replicas", wanted]:
                assert int(present) == self.spec["replicas"]
                self.spec["replicas"] = int(wanted)
                if wanted != present:
                    self.match_pods_to_spec()
            case ["set", "env", "statefulset", "ebbcache-sentinel", change]:
                self.set_sentinel_variable(*change.split("="))
            case ["patch", "configmap", "ebbcache", "--patch", patch]:
                self.config = json.loads(patch)["data"]
            case ["exec", pod, "--container", "ebbcache", "--", *command]:
                ordinal = int(pod.removeprefix("ebbcache-"))
                outcome = self.execute(ordinal, command)
                self.refresh_config(ordinal)
                return outcome
            case _:
                raise AssertionError(f"the model lacks {words}")
        return 0, ""


def is_allowed(role: Object, words: list[str]) -> bool:
    """Whether the role covers the requests that kubectl makes for this command."""
    match words:
        case ["get", kind, name, *_]:
            requests = [("get", f"{kind}s")]
        case ["annotate" | "patch", kind, name, *_] | ["set", "env", kind, name, *_]:
            requests = [("get", f"{kind}s"), ("patch", f"{kind}s")]
        case ["scale", kind, name, *_]:
            requests = [
                ("get", f"{kind}s"),
                ("get", f"{kind}s/scale"),
                ("update", f"{kind}s/scale"),
            ]
        case ["exec", name, *_]:
            requests = [("get", "pods"), ("get", "pods/exec"), ("create", "pods/exec")]
        case _:
            return True
    rules = [it for it in role["rules"] if name in it["resourceNames"]]
    granted = {(verb, kind) for it in rules for verb in it["verbs"] for kind in it["resources"]}
    return granted.issuperset(requests)
