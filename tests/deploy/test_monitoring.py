import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from controller.telemetry.catalog import METRICS, Kind
from tests.testbed.helm import CHART
from tests.testbed.programs import unavailable

CASES = Path(__file__).with_name("alert_cases.yaml")
[RULES] = [
    group["rules"] for group in yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"]
]
DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())
PANEL_QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
COMMON_LABELS = {"job", "namespace", "instance", "cluster"}


def promtool(*arguments):
    program = shutil.which("promtool") or unavailable("Put Prometheus' promtool on the PATH.")
    done = subprocess.run([program, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_fires_when_it_should_and_not_before():
    checks = [
        c for case in yaml.safe_load(CASES.read_text())["tests"] for c in case["alert_rule_test"]
    ]

    promtool("test", "rules", CASES)

    assert {c["alertname"] for c in checks if "exp_alerts" in c} == {r["alert"] for r in RULES}


def test_each_alert_has_a_runbook_entry():
    manual = (CHART.parents[1] / "docs" / "operate.md").read_text()

    assert re.findall(r"^### (Capstan\w+)$", manual, re.MULTILINE) == [r["alert"] for r in RULES]


def test_the_dashboards_queries_are_promql(tmp_path):
    rules = [{"record": f"panel:{n}", "expr": query} for n, query in enumerate(PANEL_QUERIES)]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": "a", "rules": rules}]}))

    promtool("check", "rules", tmp_path / "rules.json")


@pytest.mark.parametrize(
    "query",
    [
        *(rule["expr"] + rule["annotations"]["summary"] for rule in RULES),
        *(t["expr"] + t.get("legendFormat", "") for p in DASHBOARD["panels"] for t in p["targets"]),
        *(each["query"] for each in DASHBOARD["templating"]["list"] if each["type"] == "query"),
    ],
    ids=lambda query: re.search(r"(capstan|cluster_autoscaler)_\w+", query)[0],
)
def test_every_metric_and_label_that_is_used_exists(query):
    exported = {
        metric.name + suffix: {*metric.labels, *extra}
        for metric in METRICS
        for suffix, extra in [("_bucket", ["le"]) if metric.kind is Kind.HISTOGRAM else ("", [])]
    }
    metrics = set(re.findall(r"\b(?:capstan|cluster_autoscaler)_\w+", query))
    lists = re.findall(r"by \((.*?)\)", query) + re.findall(r"{{ ?(?:\$labels\.)?(\w+)", query)

    assert metrics <= exported.keys()
    labels = COMMON_LABELS.union(*(exported[name] for name in metrics))
    assert {name for listed in lists for name in listed.split(", ")} <= labels


async def test_the_chart_ships_them_for_its_own_release(helm):
    monitoring = {"serviceMonitor": True, "alerts": True, "dashboard": True}

    objects = {o["kind"]: o for o in await helm.objects({"monitoring": monitoring}, namespace="a")}

    [group] = objects["PrometheusRule"]["spec"]["groups"]
    assert len(group["rules"]) == len(RULES)
    assert all('job="capstan", namespace="a"}' in rule["expr"] for rule in group["rules"])
    assert json.loads(objects["ConfigMap"]["data"]["capstan.json"]) == DASHBOARD
    selector = objects["ServiceMonitor"]["spec"]["selector"]["matchLabels"]
    assert selector.items() <= objects["Service"]["metadata"]["labels"].items()
