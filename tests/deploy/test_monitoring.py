"""The dashboard and the alert rules, against a real Prometheus that scrapes a real service."""

import json
import math
import re
import signal
import subprocess
from itertools import count
from pathlib import Path

import httpx
import pytest
import yaml

from tests.heads import second
from tests.servers import Process, Service, eventually, free_port

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "deploy/prometheus/prometheus.yml"
ALERT_TESTS = Path(__file__).with_name("alerts.yml")
(GROUP,) = yaml.safe_load(CONFIG.with_name("alerts.yml").read_bytes())["groups"]
ALERTS = {rule["alert"]: rule["expr"] for rule in GROUP["rules"] if "alert" in rule}
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/foreview.json").read_bytes())
PANELS = {p["title"]: [target["expr"] for target in p["targets"]] for p in DASHBOARD["panels"]}
TURN_DEG_S = 20


class Prometheus(Process):
    """The shipped configuration, but quicker, and with the service's port on loopback."""

    def __init__(self, folder, service):
        config = yaml.safe_load(CONFIG.read_bytes())
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "1s"}
        config["rule_files"] = [str(CONFIG.with_name(name)) for name in config["rule_files"]]
        (job,) = config["scrape_configs"]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{service.port}"]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))

        address = f"127.0.0.1:{free_port()}"
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=series"]
        super().__init__([*command, f"--web.listen-address={address}"], folder / "log", cwd=folder)
        self.http = httpx.Client(base_url=f"http://{address}", trust_env=False)

    def ready(self):
        assert self.process.poll() is None, self.log()
        try:
            return self.http.get("/-/ready").is_success
        except httpx.TransportError:
            return False

    def query(self, expression):
        """Each series' value by its label values, with variables as Grafana fills them in."""
        expression = expression.replace("$instance", ".*").replace("$__rate_interval", "5m")
        reply = self.http.get("/api/v1/query", params={"query": expression})
        assert reply.is_success, reply.text
        series = reply.json()["data"]["result"]
        return {tuple(s["metric"].values()): float(s["value"][1]) for s in series}

    def stop(self):
        self.http.close()
        return super().stop()


@pytest.fixture(scope="module")
def watched(tmp_path_factory, redis_server):
    # With several workers, metrics take the longer way, through files.
    service = Service(
        tmp_path_factory.mktemp("watched"), "--redis", redis_server.url, "--workers", 2
    )
    yield service.ready()
    service.stop(signal.SIGTERM)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory, watched):
    server = Prometheus(tmp_path_factory.mktemp("prometheus"), watched)
    yield server
    server.stop()


@pytest.fixture(scope="module")
def query(prometheus, watched):
    """Asks Prometheus, once it has seen a viewer who turns steadily."""
    clock = count(1)

    def play_until_scored():
        t = next(clock)
        poses = second(t, yaw=TURN_DEG_S * t, speed=TURN_DEG_S)
        watched.predict("turner", poses, video="watched", position=t)
        return prometheus.query(
            'increase(foreview_live_error_degrees_count{horizon_s="5"}[5m]) > 2'
            " and on () instance:foreview_answers:rate5m > 0 and on () foreview_workers == 2"
        )

    eventually(prometheus.ready, 60)
    eventually(play_until_scored, 60)
    return prometheus.query


def test_every_dashboard_query_returns_numbers(query):
    for title, expressions in PANELS.items():
        for expression in expressions:
            values = query(expression).values()
            assert values and all(map(math.isfinite, values)), f"{title}: {expression}"


def test_the_dashboard_shows_what_happened(query, watched):
    def shown(title):
        return query(PANELS[title][0])

    health = watched.http.get("/healthz").json()
    assert shown("Replicas") == shown("Redis") == {(): 1}
    assert shown("Model and device") == {(health["device"], health["model"], "current"): 1}
    assert shown("Posts answered")["http",] > shown("Posts answered")["websocket",] == 0
    errors, saved = shown("Live error"), shown("Error saved against still")
    for horizon in "135":
        assert errors[horizon, "still"] == pytest.approx(TURN_DEG_S * int(horizon), abs=0.1)
    assert saved["1",] > 0


def test_every_series_that_an_alert_reads_exists(query):
    for alert, expression in ALERTS.items():
        selectors = re.findall(r"\b(?:up|[\w:]*foreview_[\w:]+)\b(?:{.*?})?", expression)
        assert selectors, alert
        for selector in selectors:
            assert query(re.sub('"(cpu|cuda)"', '~"cpu|cuda"', selector)), f"{alert}: {selector}"


def test_a_healthy_service_raises_no_alert(query):
    # Latency depends on the machine.
    assert query('ALERTS{alertname!="ForeviewSlow"}') == {}


def test_each_alert_fires_when_it_should_and_only_then():
    assert set(re.findall(r'alertname="(\w+)"', ALERT_TESTS.read_text())) == set(ALERTS)
    for arguments in (["check", "config", CONFIG], ["test", "rules", ALERT_TESTS]):
        run = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr


def test_the_docs_cover_every_metric_and_alert(watched):
    metrics = re.findall(r"# TYPE (foreview_\w+)", watched.http.get("/metrics").text)
    page = (ROOT / "docs/monitoring.md").read_text("utf-8")
    assert set(re.findall(r"^\| `(foreview_\w+)`", page, re.M)) == set(metrics)
    assert set(re.findall(r"^### `(Foreview\w+)`", page, re.M)) == set(ALERTS)
