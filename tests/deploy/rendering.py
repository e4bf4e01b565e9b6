"""The chart's objects, and what Kubernetes makes of their containers' variables."""

import json
import re
from typing import Any

import yaml

from support import DEPLOY, PASSWORD, run

CHART = DEPLOY / "helm/ebbcache"
Object = dict[str, Any]


def helm_values(**values: Any) -> str:
    return json.dumps(
        {"image": {"repository": "ebbcache"}, "auth": {"password": PASSWORD}} | values
    )


def render_all(**values: Any) -> list[Object]:
    text = run("helm", "template", "ebbcache", CHART, "--values=-", input=helm_values(**values))
    return list(yaml.load_all(text, yaml.CSafeLoader))


def render(**values: Any) -> dict[str, Object]:
    """The chart's objects by kind, less those of the Sentinels."""
    objects = render_all(**values)
    return {it["kind"]: it for it in objects if it["metadata"]["name"] != "ebbcache-sentinel"}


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
