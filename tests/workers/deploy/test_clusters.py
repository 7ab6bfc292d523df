"""Autoscaling, upgrades and node loss as on Kubernetes, applied to real Ray processes on loopback."""

import json
import secrets
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import count, groupby
from pathlib import Path

import psutil
import yaml
from pydantic import SecretStr

from benchmarks.harness.delivery_check import are_verdicts_equivalent
from benchmarks.harness.http_client import send_request, try_send_request
from benchmarks.harness.load_generator import encode_post, generate_load
from benchmarks.harness.serve_process import ServeProcess, find_unassigned_port
from benchmarks.harness.services import (
    REPOSITORY_ROOT,
    TIMEOUT_SECONDS,
    build_environment,
    kill_processes,
    wait_until,
)
from benchmarks.harness.topic_client import TopicClient
from benchmarks.stream.faults import FAST_RECOVERY_SETTINGS
from lexgan import Moderator
from lexgan_workers.commands.models import promote_model
from lexgan_workers.sockets import LOOPBACK_HOST
from lexgan_workers.storage.model_registry import open_model_registry

SCRIPTS_DIRECTORY = Path(sys.executable).parent
COMMAND_TIMEOUT_SECONDS = 300


def assert_one_verdict_per_post(topic_client, post_count):
    assert sorted(int(verdict.id) for verdict in topic_client.read_verdicts()) == list(range(post_count))


def read_metric_values(serve_process, metric_name):
    _, exposition = serve_process.send_request("/metrics")
    return [float(line.split()[-1]) for line in exposition.splitlines() if line.startswith(metric_name)]


def test_backlog_adds_a_replica_that_is_removed_when_the_backlog_is_committed(services, texts):
    settings = services.create_settings(batch_size=20, scale_up_seconds=0, scale_down_seconds=5)
    topic_client = TopicClient(settings)
    post_numbers = count()
    replica_counts = []

    def refill_backlog_and_count_replicas(backlog_size):
        """Raise the lag to `backlog_size`, and return how many replicas have processed posts."""
        end_offsets = topic_client.get_end_offsets(settings.input_topic)
        lag = sum(end_offsets) - sum(topic_client.get_committed_offsets())
        topic_client.write_records(encode_post(next(post_numbers), texts) for _ in range(backlog_size - lag))
        _, health = serve_process.send_request("/healthz")
        if health and health.get("replicas"):
            replica_counts.append(sum(replica["counts"]["posts"] > 0 for replica in health["replicas"]))
        return replica_counts[-1] if replica_counts else 0

    with ServeProcess(settings, services.directory, options=["--max-replicas", "2"]) as serve_process:
        serve_process.wait_for_healthy_replicas()
        wait_until(lambda: refill_backlog_and_count_replicas(30_000) == 2, "a scale-up to 2 replicas")
        assert sum(read_metric_values(serve_process, "lexgan_lag_records")) > 10_000
        assert max(read_metric_values(serve_process, "lexgan_lag_seconds")) > 1
        topic_client.wait_until_committed()
        wait_until(lambda: refill_backlog_and_count_replicas(5) == 1, "a scale-down to 1 replica")
        topic_client.wait_until_committed()

    assert [replica_count for replica_count, _ in groupby(filter(None, replica_counts))] == [1, 2, 1]
    assert_one_verdict_per_post(topic_client, next(post_numbers))


def test_upgrade_with_two_clusters_in_one_group_gives_each_post_one_verdict(
    services, moderator, alternative_model_directory, texts
):
    old_settings = services.create_settings()
    new_settings = old_settings.model_copy(update={"model": alternative_model_directory})
    topic_client = TopicClient(old_settings)
    moderators = (moderator, Moderator.load(alternative_model_directory))

    with (
        ServeProcess(old_settings, services.directory) as old_cluster,
        generate_load(topic_client, texts, posts_per_second=200) as produced_values,
    ):
        wait_until(lambda: old_cluster.get_counter("posts"), "the old cluster to process posts")
        with ServeProcess(new_settings, services.directory) as new_cluster:
            wait_until(lambda: new_cluster.get_counter("posts") > 200, "the new cluster to process posts")
            target_count = old_cluster.get_counter("posts") + 200
            wait_until(
                lambda: old_cluster.get_counter("posts") > target_count, "both clusters to process posts"
            )
            old_cluster.process.send_signal(signal.SIGTERM)
            old_cluster.process.wait(TIMEOUT_SECONDS)
            topic_client.wait_until_committed()
    with ServeProcess(new_settings, services.directory):
        topic_client.wait_until_committed()

    assert_one_verdict_per_post(topic_client, len(produced_values))
    expected_by_version = {candidate.version: candidate.moderate(texts) for candidate in moderators}
    verdicts = list(topic_client.read_verdicts())
    assert {verdict.model for verdict in verdicts} == expected_by_version.keys()
    for verdict in verdicts:
        expected = expected_by_version[verdict.model][int(verdict.id) % len(texts)]
        assert are_verdicts_equivalent(verdict, expected)


@contextmanager
def run_two_node_cluster(environment, directory):
    """Yield the dashboard's URL, and a function that kills the worker node and starts another."""
    home_directory = directory / "home"
    home_directory.mkdir()
    dashboard_port = find_unassigned_port()
    command = [
        sys.executable,
        "-m",
        "benchmarks.harness.multi_node_cluster",
        home_directory,
        str(dashboard_port),
    ]
    with subprocess.Popen(
        command,
        env=environment,
        cwd=REPOSITORY_ROOT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as cluster_process:

        def wait_for_worker_node():
            assert "ready\n" in cluster_process.stdout

        def replace_worker_node():
            print(file=cluster_process.stdin, flush=True)
            wait_for_worker_node()

        try:
            wait_for_worker_node()
            yield f"http://{LOOPBACK_HOST}:{dashboard_port}", replace_worker_node
        finally:
            parent = psutil.Process(cluster_process.pid)
            kill_processes([*parent.children(recursive=True), parent])


def write_loopback_serve_config(directory, port):
    """Write a copy of deploy/serve.yaml that listens on loopback, and return its path."""
    config = yaml.safe_load((REPOSITORY_ROOT / "deploy" / "serve.yaml").read_text())
    config["http_options"] = {"host": LOOPBACK_HOST, "port": port}
    # On Kubernetes each node has its own address. On loopback their proxies would bind the same port.
    config["proxy_location"] = "HeadOnly"
    config_path = directory / "serve.yaml"
    config_path.write_text(json.dumps(config))
    return config_path


def build_cluster_environment(settings, temporary_directory):
    environment = build_environment(settings)
    return environment | {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "PATH": f"{SCRIPTS_DIRECTORY}:{environment['PATH']}",
        "TMPDIR": str(temporary_directory),
    }


def find_active_replica(port, excluded_name=None):
    """Return the /healthz entry of a replica that has processed posts, or an empty dict."""
    _, health = try_send_request(port, "/healthz")
    replicas = health.get("replicas", ()) if isinstance(health, dict) else ()
    for replica in replicas:
        if replica["counts"]["posts"] and replica["name"] != excluded_name:
            return replica
    return {}


def test_cluster_from_serve_config_survives_worker_node_loss_and_runs_the_rayjob_entrypoint(
    services, build_overlay, texts, publish_new_rumor_feedback, tmp_path
):
    settings = services.create_settings(
        model_store=SecretStr(str(tmp_path / "store")), **FAST_RECOVERY_SETTINGS
    )
    promote_model(settings, None)
    topic_client = TopicClient(settings)
    port = find_unassigned_port()
    config_path = write_loopback_serve_config(tmp_path, port)
    environment = build_cluster_environment(settings, services.directory)
    resources_by_kind = {resource["kind"]: resource for resource in build_overlay("production")}
    head_pod = resources_by_kind["RayService"]["spec"]["rayClusterConfig"]["headGroupSpec"]["template"][
        "spec"
    ]
    environment |= {
        variable["name"]: variable["value"]
        for variable in head_pod["containers"][0]["env"]
        if variable["name"].startswith("RAY_SERVE_")
    }

    def run_command(*command):
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=COMMAND_TIMEOUT_SECONDS
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    with run_two_node_cluster(environment, tmp_path) as (dashboard_url, replace_worker_node):
        run_command("serve", "deploy", config_path, "--address", dashboard_url)
        with generate_load(topic_client, texts, posts_per_second=200) as produced_values:
            first_replica = wait_until(lambda: find_active_replica(port), "a replica to process posts")
            replace_worker_node()
            wait_until(lambda: find_active_replica(port, first_replica["name"]), "a replica on the new node")
        topic_client.wait_until_committed()
        assert_one_verdict_per_post(topic_client, len(produced_values))
        assert any(process.name() == "haproxy" for process in psutil.Process().children(recursive=True))
        assert send_request(port, "/v1/moderate", {"posts": []})[0] == 200
        assert send_request(port, "/v1/moderate", {"posts": []}, token=None)[0] == 401

        publish_new_rumor_feedback(settings)
        entrypoint = resources_by_kind["RayJob"]["spec"]["entrypoint"].split()
        assert "is live" in run_command("ray", "job", "submit", "--address", dashboard_url, "--", *entrypoint)
        promoted_version = open_model_registry(settings).get_version_history()[1]
        wait_until(
            lambda: find_active_replica(port).get("model") == promoted_version,
            "the replica to load the promoted model",
        )
