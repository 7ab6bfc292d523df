"""Checks the alerting rules and the dashboard's queries with promtool and a real Prometheus."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest
import yaml
from pydantic import SecretStr

from benchmarks.harness.http_client import send_request
from benchmarks.harness.load_generator import encode_post
from benchmarks.harness.serve_process import ServeProcess
from benchmarks.harness.services import REPOSITORY_ROOT, wait_until
from benchmarks.harness.topic_client import TopicClient
from lexgan.model.artifact import compute_directory_version
from lexgan_workers.commands.models import promote_model
from lexgan_workers.commands.promotion_checks import ORDINARY_POSTS_PATH
from lexgan_workers.local.servers import ServerProcess
from lexgan_workers.sockets import LOOPBACK_HOST, find_free_port

PROMETHEUS_DIRECTORY = REPOSITORY_ROOT / "deploy" / "prometheus"
ALERT_RULES = yaml.safe_load((PROMETHEUS_DIRECTORY / "alerts.yaml").read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((REPOSITORY_ROOT / "deploy" / "grafana" / "dashboard.json").read_text())
ALERT_CASES_PATH = Path(__file__).with_name("alert_cases.yaml")
METRICS_TOKEN = "for-metrics"
POST_COUNT = 3000
ORDINARY_TEXTS = ORDINARY_POSTS_PATH.read_text().splitlines()


def test_each_alert_fires_only_when_its_condition_holds(skip_unavailable):
    if not shutil.which("promtool"):
        skip_unavailable("promtool is not on PATH")

    result = subprocess.run(["promtool", "test", "rules", ALERT_CASES_PATH], capture_output=True, text=True)

    assert result.returncode == 0, result.stdout + result.stderr
    tested_alert_names = set(re.findall(r'alertname="(\w+)"', ALERT_CASES_PATH.read_text()))
    assert tested_alert_names == {rule["alert"] for rule in ALERT_RULES}


def create_prometheus_server(tools_directory, directory, target_port):
    """Return a Prometheus, not yet started, that scrapes `target_port` with the configuration in deploy/."""
    config = (
        (PROMETHEUS_DIRECTORY / "prometheus.yml")
        .read_text()
        .replace("lexgan:8000", f"{LOOPBACK_HOST}:{target_port}")
        .replace("/run/secrets/metrics-token", "token")
        .replace("15s", "1s")
    )
    (directory / "prometheus.yml").write_text(config)
    (directory / "token").write_text(METRICS_TOKEN)
    alert_rules = (PROMETHEUS_DIRECTORY / "alerts.yaml").read_text()
    (directory / "alerts.yaml").write_text(alert_rules.replace("for: 2m", "for: 1s"))
    port = find_free_port()
    command = [
        tools_directory / "prometheus",
        f"--config.file={directory}/prometheus.yml",
        f"--storage.tsdb.path={directory}/data",
        f"--web.listen-address={LOOPBACK_HOST}:{port}",
    ]
    return ServerProcess("Prometheus", command, port, directory)


def feed_posts(serve_process, post_numbers):
    topic_client = TopicClient(serve_process.settings)
    topic_client.write_records(encode_post(number, ORDINARY_TEXTS) for number in post_numbers)
    topic_client.wait_until_committed()


@pytest.fixture(scope="module")
def monitored_stack(services, tools_directory, tmp_path_factory):
    """Yield `lexgan serve` with a model store, and a function that queries the Prometheus that scrapes it."""
    directory = tmp_path_factory.mktemp("monitoring")
    settings = services.create_settings(
        metrics_token=SecretStr(METRICS_TOKEN), model_store=SecretStr(str(directory / "store"))
    )
    promote_model(settings, None)

    def query_values(query):
        """Return the sample values of an instant query, or none while Prometheus is starting."""
        status, body = send_request(prometheus.port, f"/api/v1/query?query={quote(query)}")
        assert status in (200, 503), body
        return [float(sample["value"][1]) for sample in body["data"]["result"]] if status == 200 else []

    with ServeProcess(settings, services.directory) as serve_process:
        serve_process.wait_for_healthy_replicas()
        with create_prometheus_server(tools_directory, directory, serve_process.port) as prometheus:
            wait_until(lambda: query_values("lexgan_healthy"), "the first scrape")
            yield serve_process, query_values


def test_prometheus_scrapes_every_metric_used_by_alerts_and_dashboard(monitored_stack):
    serve_process, query_values = monitored_stack
    panel_queries = [
        target["expr"].replace("$__rate_interval", "1m")
        for panel in DASHBOARD["panels"]
        for target in panel["targets"]
    ]
    alert_queries = [rule["expr"] for rule in ALERT_RULES]
    metric_names = set(re.findall(r"lexgan_\w+", " ".join(panel_queries + alert_queries)))
    assert serve_process.send_request("/v1/moderate", {"posts": []}, METRICS_TOKEN)[0] == 403

    feed_posts(serve_process, range(POST_COUNT))
    wait_until(
        lambda: query_values("sum(lexgan_delay_seconds_count)") == [POST_COUNT],
        "a scrape that counts all posts",
    )

    assert query_values("sum(lexgan_posts_total)") == [POST_COUNT]
    assert [name for name in metric_names if not query_values(name)] == []
    assert [query for query in panel_queries if not query_values(query) and "retraining" not in query] == []
    flagged_rate = serve_process.get_counter("flagged") / POST_COUNT
    assert query_values("lexgan_share{decision='flagged'}") == pytest.approx([flagged_rate], abs=0.005)


def test_a_mistyped_review_share_is_refused_or_else_alerts_and_a_rollback_removes_its_flags(
    monitored_stack, run_lexgan, tmp_path
):
    serve_process, query_values = monitored_stack
    settings = serve_process.settings
    model_directory = tmp_path / "model"
    alert_query = 'ALERTS{alertname="LexganFlagRate", alertstate="firing"}'

    def get_queue_size():
        return serve_process.send_request("/v1/queue", {})[1]["hand"]["waiting"]["flagged"]

    feed_posts(serve_process, range(10_000, 11_000))
    verdicts = TopicClient(settings).read_verdicts()
    initial_queue_size = len({verdict.story for verdict in verdicts if verdict.decision == "flagged"})
    wait_until(lambda: get_queue_size() == initial_queue_size, "the first model's flags")
    run_lexgan(settings, "calibrate", ORDINARY_POSTS_PATH, "--review-share", 0.9, "--out", model_directory)

    refusal = run_lexgan(settings, "models", "promote", model_directory)
    assert refusal.returncode == 2
    assert re.search(r"flags \d\d\.\d% of \d+ recent stories .* max_flag_rate is 0\.1 ", refusal.stderr)
    assert query_values(alert_query) == []

    assert run_lexgan(settings, "models", "promote", model_directory, "--force").returncode == 0
    version = compute_directory_version(model_directory)
    wait_until(lambda: serve_process.wait_for_healthy_replicas()[0]["model"] == version, "the model swap")
    feed_posts(serve_process, range(20_000, 21_000))
    wait_until(lambda: query_values(alert_query), "the alert to fire")
    assert query_values('lexgan_drifting{decision="flagged"}') == [1]
    wait_until(lambda: get_queue_size() > len(ORDINARY_TEXTS) / 2, "the second model's flags")

    assert run_lexgan(settings, "models", "rollback").returncode == 0
    wait_until(lambda: get_queue_size() == initial_queue_size, "the second model's flags to leave the queue")
    wait_until(lambda: serve_process.wait_for_healthy_replicas()[0]["model"] != version, "the model swap")
    feed_posts(serve_process, range(30_000, 30_010))
    wait_until(lambda: not query_values(alert_query), "the alert to resolve")
