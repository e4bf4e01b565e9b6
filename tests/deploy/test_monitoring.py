"""The rules and the dashboard, against a real Prometheus that scrapes a server of each role."""

import json
import math
import random
import re
import urllib.parse
from pathlib import Path

import yaml

from support import DEPLOY, connect, fetch, make_certificates, run, wait_until, wait_until_ready

CASES = Path(__file__).with_name("alert-cases.yml")
[GROUP] = yaml.safe_load((DEPLOY / "alerts.yml").read_text())["groups"]
DASHBOARD = json.loads((DEPLOY / "dashboard.json").read_text())


def test_each_alert_fires_and_stays_quiet_when_it_should():
    run("promtool", "test", "rules", CASES)
    cases = yaml.safe_load(CASES.read_text())["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    alerts = [rule["alert"] for rule in GROUP["rules"] if "alert" in rule]
    covered = {(check["alertname"], bool(check["exp_alerts"])) for check in checks}
    assert covered == {(alert, fires) for alert in alerts for fires in [True, False]}


def queries():
    # With "bool", an alert's comparison gives a value whether it holds or not.
    found = [re.sub(r" (==|<|>) ", r" \1 bool ", rule["expr"]) for rule in GROUP["rules"]]
    found = [query.replace("offset 1m", "offset 1s") for query in found]
    instance = DASHBOARD["templating"]["list"][1]
    found.append(re.fullmatch(r"label_values\((.*), instance\)", instance["query"])[1])
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", []):
            query = target["expr"].replace("$instance", instance["allValue"])
            found.append(query.replace("$__rate_interval", "1m"))
            # Each label of a legend must be there to show.
            for label in re.findall(r"{{(\w+)}}", target["legendFormat"]):
                found.append(f"({found[-1]}) unless on ({label}) vector(0)")
    # One side of an "or" could hide a wrong name in the other.
    return {*found, *re.findall(r"[\w:]*ebbcache_[\w:]+", " ".join(found))}


def has_data(query):
    page = fetch("http://127.0.0.1:9090/api/v1/query?" + urllib.parse.urlencode({"query": query}))
    series = json.loads(page)["data"]["result"] if page else []
    return any(math.isfinite(float(one["value"][1])) for one in series)


def load(client, chance):
    """Hits, misses, expiry, eviction, a refused write and a snapshot."""
    pipeline = client.pipeline(transaction=False)
    for _ in range(1000):
        key = chance.randrange(10_000)
        pipeline.get(key).set(key, chance.randbytes(1000))
    pipeline.set("brief", "v", px=1).setrange("too large", 10_000_000, "x")
    pipeline.execute(raise_on_error=False)
    client.save()


def test_every_query_returns_data(binary, tmp_path, spawn):
    spawn(binary, "--maxmemory", "4mb", "--maxmemory-policy", "allkeys-lru", cwd=tmp_path)
    (tmp_path / "replica").mkdir()
    flags = "--port 6380 --metrics-port 9380 --replicaof 127.0.0.1 6379 --tls-port 6390"
    flags += " --tls-cert-file tls.crt --tls-key-file tls.key --tls-auth-clients no"
    make_certificates(tmp_path / "replica", "127.0.0.1")
    spawn(binary, *flags.split(), cwd=tmp_path / "replica")
    (tmp_path / "node").mkdir()
    flags = "--port 6381 --metrics-port 9381 --cluster-nodes 127.0.0.1:6381,127.0.0.1:6382"
    spawn(binary, *flags.split(), cwd=tmp_path / "node")
    config = yaml.safe_load((DEPLOY / "prometheus.yml").read_text())
    config["global"] = {"evaluation_interval": "1s"}
    config["scrape_configs"][0]["scrape_interval"] = "1s"
    others = {"targets": ["127.0.0.1:9380", "127.0.0.1:9381"]}
    config["scrape_configs"][0]["static_configs"].append(others)
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    (tmp_path / "alerts.yml").symlink_to(DEPLOY / "alerts.yml")
    flags = "--config.file=prometheus.yml --storage.tsdb.path=tsdb --log.level=warn"
    spawn("prometheus", *flags.split(), "--web.listen-address=127.0.0.1:9090", cwd=tmp_path)
    wait_until_ready()
    client, chance, empty = connect(), random.Random(1), queries()

    def all_have_had_data():
        load(client, chance)
        empty.difference_update([query for query in empty if has_data(query)])
        return not empty

    try:
        wait_until("every query has data", all_have_had_data)
    finally:
        print("No data from:", *sorted(empty), sep="\n")
