"""The Helm chart: what it renders and refuses, and real servers started from what it renders."""

import json
import os
import re
import shutil

import pytest
import redis

from kubernetes import Cluster, host
from rendering import CHART, helm_values, render, render_all
from support import PASSWORD, attempt, connect, make_certificates, run, wait_until

ON = {"enabled": True}
SENTINEL = {"replicas": 3, "sentinel": ON}
POSITIONS = {"replicas": 4, "sentinel": ON, "cluster": ON | {"podsPerPosition": 2}}
# No node counts as dead, however slow the machine is.
PATIENT = {"cluster-node-timeout": 60_000}
LOG = ON | {"appendOnly": True}
EVERYTHING = {
    "replicas": 3,
    "cluster": ON,
    "persistence": ON,
    "podSecurityContext": {"runAsUser": 1000680000, "runAsGroup": 1000680001},
    "serviceMonitor": ON,
    "tls": {"existingSecret": "tls", "clientCertificates": True},
}


@pytest.mark.parametrize(
    "values", [{}, EVERYTHING, EVERYTHING | SENTINEL | {"cluster": {}}, EVERYTHING | POSITIONS]
)
def test_helm_finds_no_fault_and_only_the_secret_has_the_password(values):
    run("helm", "lint", "--strict", CHART, "--values=-", input=helm_values(**values))
    objects = [it for it in render_all(**values) if it["kind"] != "Secret"]
    encoded = render(**values)["Secret"]["data"]["password"]
    assert encoded not in json.dumps(objects) and json.dumps(PASSWORD)[1:-1] not in json.dumps(
        objects
    )


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"auth": {}}, "set one of auth.existingSecret and auth.password"),
        ({"auth": {"password": "short"}}, "16 characters"),
        ({"image": {}}, "set image.repository"),
        ({"replicas": 2}, "needs cluster.enabled"),
        ({"sentinel": ON}, "replicas of 2 or more"),
        (SENTINEL | {"cluster": ON}, "cluster.podsPerPosition of 2 or more"),
        (POSITIONS | {"sentinel": {}}, "needs cluster.enabled and sentinel.enabled"),
        (POSITIONS | {"replicas": 5}, "a multiple of cluster.podsPerPosition"),
        (POSITIONS | {"replicas": 2}, "replicas of 3 or more"),
        (POSITIONS | {"settings": {"cluster-node-timeout": 4001}}, "a second above"),
        (POSITIONS | {"sentinel": ON | {"downAfterSeconds": 3}}, "a second above"),
        (SENTINEL | {"settings": {"replicaof": "a 1"}}, "set by the chart"),
        ({"replicas": 0}, "minimum"),
        ({"replica": 2}, "'replica' not allowed"),
        ({"resources": {"limits": {"memory": None}}}, "memory"),
        ({"settings": {"requirepass": "x"}}, "password on a command line"),
        ({"settings": {"RequirePass": "x"}}, "RequirePass"),
        ({"settings": {"cluster-nodes": "a:1"}}, "set by the chart"),
        ({"settings": {"metrics-port": 1}}, "set by the chart"),
        ({"tls": {"clientCertificates": True}}, "needs tls.existingSecret"),
        ({"persistence": {"appendOnly": True}}, "needs persistence.enabled"),
        ({"settings": {"appendonly": True}}, "persistence.appendOnly"),
        ({"persistence": LOG, "settings": {"appenddirname": "x"}}, "set by the chart"),
        ({"clusterDomain": ".local"}, "clusterDomain"),
    ],
)
def test_bad_values_are_refused_with_the_cause(values, cause):
    result = attempt("helm", "template", CHART, "--values=-", input=helm_values(**values))
    assert result.returncode != 0 and cause in result.stderr, result.stderr


def test_values_from_before_sentinel_give_the_same_objects():
    """As `helm upgrade --reuse-values` passes them."""
    old = EVERYTHING | {"sentinel": None, "cluster": ON | {"podsPerPosition": None}}
    assert render_all(**old) == render_all(**EVERYTHING)


def stateful_sets(**values):
    return [it["spec"] for it in render_all(**values) if it["kind"] == "StatefulSet"]


@pytest.mark.parametrize("mode", [SENTINEL, {"cluster": ON}])
def test_every_pod_can_leave_its_user_to_the_platform(mode):
    def contexts(**values):
        specs = [it.get("spec", {}) for it in render_all(**mode, **values)]
        return [it["template"]["spec"]["securityContext"] for it in specs if "template" in it]

    confined = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    nobody = dict.fromkeys(["runAsUser", "runAsGroup", "fsGroup"], 65534)
    assert contexts() == [confined | nobody] * 2
    assert contexts(podSecurityContext={"runAsNonRoot": True}) == [confined] * 2


@pytest.mark.parametrize("mode", [SENTINEL, {"cluster": ON}, POSITIONS])
def test_every_name_ends_with_a_domain_that_cannot_change(mode):
    for domain, ending in [("k8s.example", ".svc.k8s.example"), ("", ".svc"), (None, ".svc")]:
        text = json.dumps(render_all(**mode, clusterDomain=domain))
        assert set(re.findall(r"\.svc[\w.]*", text)) == {ending}
        pairs = zip(stateful_sets(**mode), stateful_sets(**mode, clusterDomain=domain), strict=True)
        assert all(usual["selector"] != other["selector"] for usual, other in pairs)


def test_the_job_touches_no_node_whose_name_would_change(podman, tmp_path, capfd):
    cluster = Cluster(podman, tmp_path, render(cluster=ON, clusterDomain=""))
    assert not cluster.run_hook(render(cluster=ON), lambda words: words[0] != "get")
    assert 'clusterDomain cannot change: set it to ""' in capfd.readouterr().err


def test_the_job_touches_no_node_whose_position_would_change(podman, tmp_path, capfd):
    cluster = Cluster(podman, tmp_path, render(**POSITIONS))
    larger = render(**POSITIONS | {"cluster": ON | {"podsPerPosition": 4}})
    assert not cluster.run_hook(larger, lambda words: words[0] != "get")
    assert "cluster.podsPerPosition cannot change: set it to 2" in capfd.readouterr().err
    assert larger["StatefulSet"]["spec"]["selector"] != cluster.spec["selector"]


def test_the_job_does_not_resize_nodes_that_have_no_links(podman, tmp_path, capfd):
    cluster = Cluster(podman, tmp_path, nodes(2))
    cluster.metrics = lambda _: "ebbcache_uptime_in_seconds 5\n"
    assert not cluster.run_hook(nodes(3), lambda words: words[0] not in ["get", "wget"])
    assert "upgrade them first" in capfd.readouterr().err
    assert cluster.run_hook(nodes(2))


def test_only_volumes_with_a_log_outlive_the_release():
    for persistence, fate in [(ON, "Delete"), (LOG, "Retain")]:
        specs = stateful_sets(**SENTINEL, persistence=persistence)
        fates = [it["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] for it in specs]
        assert fates == [fate] * 2


def test_a_sentinel_is_restarted_once_its_certificate_is_renewed(tmp_path):
    specs = stateful_sets(**SENTINEL, tls={"existingSecret": "tls"})
    containers = [it["template"]["spec"]["containers"][0] for it in specs]
    [sentinel] = [it for it in containers if it["name"] == "sentinel"]
    make_certificates(tmp_path, host(0))
    (tmp_path / "redis-sentinel").symlink_to(shutil.which("true"))
    variables = dict.fromkeys(["SELF", "NODES", "SENTINELS"], host(0)) | {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "REDISCLI_AUTH": PASSWORD,
        "TLS_DIR": str(tmp_path),
        "CONFIG": str(tmp_path / "sentinel.conf"),
        "DOWN_AFTER_MS": "1000",
    }
    run("sh", CHART / "sentinel.sh", "watch", env=variables)
    probe = sentinel["livenessProbe"]["exec"]["command"]
    run(*probe, env=variables)
    make_certificates(tmp_path, host(0))
    assert attempt(*probe, env=variables).returncode == 1


def test_a_pod_without_a_volume_does_not_save_when_it_stops(podman, tmp_path):
    cluster = Cluster(podman, tmp_path, render())
    cluster.start_pods()
    connect(host(0), password=PASSWORD).set("k", "v")
    cluster.stop_pod(0)
    assert not (cluster.files(0, "data") / "dump.rdb").exists()


def test_no_service_leads_a_client_to_a_replica_by_chance():
    services = [it for it in render_all(**SENTINEL) if it["kind"] == "Service"]
    assert {it["metadata"]["name"] for it in services} == {"ebbcache-nodes", "ebbcache-sentinel"}
    # Any node of a cluster tells a client where the primaries are.
    services = [it for it in render_all(**POSITIONS) if it["kind"] == "Service"]
    assert "ebbcache" in {it["metadata"]["name"] for it in services}


def test_one_node_takes_its_settings_and_keeps_its_keys_over_a_new_pod(podman, tmp_path):
    settings = {
        "maxmemory-policy": "allkeys-lru",
        "maxmemory": 50_000_000,
        "latency-tracking": False,
        "metrics-key-names": "yes",
    }
    objects = render(auth={"password": f"{PASSWORD}\r\n"}, settings=settings, persistence=ON)
    cluster = Cluster(podman, tmp_path, objects)
    cluster.start_pods()
    assert cluster.secrets == {"ebbcache": {"password": PASSWORD}}
    client = connect(host(0), password=PASSWORD)
    assert client.config_get(*settings) == settings | {
        "maxmemory": "50000000",
        "latency-tracking": "no",
    }
    client.set("k", "v")
    cluster.stop_pod(0)
    cluster.start_pods()
    assert connect(host(0), password=PASSWORD).get("k") == b"v"
    with pytest.raises(redis.AuthenticationError):
        connect(host(0)).ping()


def test_cluster_mode_cannot_be_switched_by_an_upgrade(podman, tmp_path, capfd):
    alone, clustered = render(), render(cluster=ON)
    assert not Cluster(podman, tmp_path, alone).run_hook(clustered)
    assert "cluster.enabled cannot change" in capfd.readouterr().err
    # Kubernetes refuses the other direction, since a selector is immutable.
    assert alone["StatefulSet"]["spec"]["selector"] != clustered["StatefulSet"]["spec"]["selector"]


@pytest.mark.parametrize("has_authority", [True, False])
def test_a_cluster_with_tls_grows_with_its_keys(podman, tmp_path, has_authority):
    tls = make_certificates(tmp_path, host(0))
    files = {name: (tmp_path / name).read_text() for name in ["ca.crt", "tls.crt", "tls.key"]}
    values = EVERYTHING | {"auth": {"existingSecret": "mine"}, "settings": PATIENT}
    refused = [{}, {"ssl": True, "ssl_ca_certs": tls["ssl_ca_certs"]}]
    if not has_authority:
        # As `kubectl create secret tls` makes it.
        files["tls.crt"] += files.pop("ca.crt")
        values["tls"], tls = {"existingSecret": "tls"}, refused.pop()
    cluster = Cluster(podman, tmp_path, render(**values | {"replicas": 1}))
    cluster.secrets = {"mine": {"password": PASSWORD}, "tls": files}
    cluster.start_pods()
    witness = Witness(cluster, ssl_check_hostname=False, **tls)
    assert cluster.run_hook(render(**values | {"replicas": 2}))
    assert all(witness.expect_all_keys())
    for options in refused:
        with pytest.raises(redis.RedisError):
            connect(host(0), password=PASSWORD, **options).ping()


class Witness:
    """Asks every node for every key, as clients with all sorts of outdated slot maps would."""

    def __init__(self, cluster, **options):
        self.cluster, self.options, self.round, self.latest = cluster, options, 0, {}
        self.keys = [f"key:{index}" for index in range(60)]
        self.expect_all_keys()

    def check(self):
        """Reads, and then overwrites, each key that is served. Gives how many each node served."""
        return [self.check_node(ordinal) for ordinal in sorted(self.cluster.pods)]

    def check_node(self, ordinal):
        self.round += 1
        client = connect(host(ordinal), password=PASSWORD, **self.options)
        pipeline, served = client.pipeline(transaction=False), 0
        for key in self.keys:
            pipeline.set(key, self.round, get=True)
        for key, old in zip(self.keys, pipeline.execute(raise_on_error=False), strict=True):
            if not isinstance(old, redis.exceptions.MovedError):
                assert old == self.latest.get(key), f"{key} is stale or lost on node {ordinal}"
                self.latest[key] = b"%d" % self.round
                served += 1
        return served

    def expect_all_keys(self):
        wait_until("each key is served once", lambda: sum(self.check()) == len(self.keys))
        return self.check()


def nodes(count):
    return render(replicas=count, cluster=ON, persistence=ON, settings=PATIENT)


@pytest.fixture
def witness(podman, tmp_path):
    cluster = Cluster(podman, tmp_path, nodes(2))
    cluster.start_pods()
    return Witness(cluster)


def test_growth_restarts_no_node_and_ends_once_the_keys_have_moved(witness):
    cluster = witness.cluster
    assert nodes(3)["StatefulSet"]["spec"]["template"] == cluster.spec["template"]
    assert cluster.run_hook(nodes(3))
    first, second, third = witness.check()
    assert first + second + third == 60 and 10 < third < 30
    assert cluster.config == nodes(3)["ConfigMap"]["data"]
    assert cluster.run_hook(nodes(3), lambda words: words[0] != "get")


def test_no_key_is_stale_or_lost_while_pods_restart_during_a_resize(witness):
    cluster, restarted = witness.cluster, set()

    def disturb(words):
        if words[0] == "patch":
            restarted.clear()
            # The one has the new list at once, and the other comes back with the old.
            cluster.stop_pod(0)
            cluster.start_pods()
            cluster.restart_container(1)
            # Slots that a new node might have taken wait until it has started, which comes next.
            return
        if words[:2] == ["exec", "ebbcache-1"] and not restarted:
            restarted.add(1)
            cluster.restart_container(1)
        witness.check()

    for count in [3, 2, 3]:
        assert cluster.run_hook(nodes(count), disturb)
        assert len(cluster.pods) == count and all(witness.expect_all_keys())


@pytest.mark.parametrize("last_step", ["scale", "wget"])
def test_an_interrupted_resize_can_be_rolled_back(witness, last_step):
    """It is interrupted before any pod has the list, or when all have and slots may be moving."""
    cluster = witness.cluster
    for count in [3, 1]:
        saved = nodes(count)["ConfigMap"]["data"]
        assert not cluster.run_hook(
            nodes(count), lambda words, it=saved: words[0] == last_step and cluster.config == it
        )
        witness.check()
        assert cluster.run_hook(nodes(2), lambda _: witness.check() is None)
        assert len(cluster.pods) == 2 and all(witness.expect_all_keys())


def test_a_node_that_is_down_is_removed_only_if_it_has_no_slots(witness):
    cluster = witness.cluster
    assert not cluster.run_hook(nodes(3), lambda words: words[0] == "scale")
    cluster.stop_pod(2)
    assert cluster.run_hook(nodes(2))
    witness.expect_all_keys()

    cluster.stop_pod(1)
    first = connect(host(0), password=PASSWORD)
    first.publish("any", "message, so that the link is tried")
    wait_until("it is missed", lambda: first.info("cluster")["cluster_slots_fail"])
    assert not cluster.run_hook(nodes(1), lambda words: words[0] == "sleep")
    assert cluster.config == nodes(2)["ConfigMap"]["data"]
    cluster.start_pods()
    assert cluster.run_hook(nodes(1))
    assert witness.expect_all_keys() == [60]
