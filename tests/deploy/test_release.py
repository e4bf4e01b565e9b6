"""The release workflow, which only GitHub can run."""

import os
import tomllib

import pytest
import yaml

from support import DEPLOY, ROOT, run

WORKFLOW = ROOT / ".github/workflows/release.yml"


def test_actionlint_finds_no_fault():
    assert run("actionlint", WORKFLOW) == ""


def test_the_versions_agree_with_the_workspace():
    package = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]
    chart = yaml.safe_load((DEPLOY / "helm/ebbcache/Chart.yaml").read_text())
    assert chart["appVersion"] == package["version"]
    assert f"FROM rust:{package['rust-version']}-" in (DEPLOY / "Dockerfile").read_text()
    assert f"cargo +{package['rust-version']} " in WORKFLOW.read_text()


@pytest.mark.parametrize(("registry", "prefix"), [("", ""), ("images.example", "images.example/")])
def test_the_images_are_pushed_to_the_chosen_registry(registry, prefix):
    workflow = yaml.safe_load(WORKFLOW.read_text())
    given = {"vars.REGISTRY": registry, "vars.IMAGE": "me/cache", "github.ref_name": "v1.2.3"}
    variables = {name: given[value.strip("${ }")] for name, value in workflow["env"].items()}
    [step] = [it for it in workflow["jobs"]["publish"]["steps"] if "push" in it.get("run", "")]
    script = 'docker() { echo "$@"; }\n' + step["run"]
    calls = run("bash", "-ec", script, env=os.environ | variables).splitlines()
    assert sum(call.startswith("push ") for call in calls) == 4
    for kind in ["", "-drop-in"]:
        image = f"{prefix}me/cache:1.2.3{kind}"
        parts = [f"{image}-x86_64", f"{image}-aarch64"]
        for part in parts:
            assert calls[calls.index(f"push {part}") - 1] == f"tag ebbcache{kind} {part}"
        assert " ".join(["buildx imagetools create --tag", image, *parts]) in calls[-2:]
