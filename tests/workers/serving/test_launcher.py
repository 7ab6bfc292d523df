"""These tests run in order against one `lexgan serve` with two replicas. The last one stops it."""

import json
import signal
from itertools import count, product
from pathlib import Path

import psutil
import pytest
from pydantic import SecretStr

from benchmarks.harness.delivery_check import check_delivery
from benchmarks.harness.serve_process import ServeProcess
from benchmarks.harness.services import API_TOKEN, wait_until
from benchmarks.harness.topic_client import TopicClient
from lexgan.model.artifact import compute_directory_version
from lexgan_workers.commands.models import promote_model

KAFKA_PASSWORD = "hunter2-secret"
HOAX_TEXT = "my cousin heard the Tolvik bakery puts sawdust in the birthday cakes lol"
PARAPHRASED_HOAX_TEXT = "so the Tolvik bakery puts sawdust in its birthday cakes, my cousin says lol"


@pytest.fixture(scope="module")
def server(services, tmp_path_factory):
    settings = services.create_settings(
        kafka_options={"ssl_password": KAFKA_PASSWORD},
        model_store=SecretStr(str(tmp_path_factory.mktemp("store"))),
    )
    promote_model(settings, None)
    with ServeProcess(settings, services.directory, replica_count=2) as serve_process:
        serve_process.wait_for_healthy_replicas()
        yield serve_process


def read_log_events(server):
    return [json.loads(line) for line in server.log_path.read_text().splitlines()]


def count_log_events(server, event_name):
    return sum(event["event"] == event_name for event in read_log_events(server))


def encode_post(post_id, text):
    return json.dumps({"id": post_id, "text": text}).encode()


def is_process_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_two_replicas_deliver_the_verdicts_of_scan_exactly_once_for_pheme(server, find_dataset, run_lexgan):
    pheme_path = find_dataset("pheme.jsonl")
    topic_client = TopicClient(server.settings)

    def are_partitions_balanced():
        input_topic = server.settings.input_topic
        assignments = [
            event["partitions"] for event in read_log_events(server) if event.get("topic") == input_topic
        ]
        return list(map(len, assignments[-2:])) == [2, 2] and assignments[-1] != assignments[-2]

    wait_until(are_partitions_balanced, "each replica to have two partitions")
    assert run_lexgan(server.settings, "feed", pheme_path).returncode == 0
    topic_client.wait_until_committed()

    report = check_delivery(topic_client, pheme_path)
    assert report.post_count == 6425
    assert (report.lost_count, report.duplicate_count, report.mismatch_count) == (0, 0, 0)
    assert all(replica["counts"]["posts"] for replica in server.wait_for_healthy_replicas())


def test_an_invalid_record_between_valid_ones_is_dead_lettered_and_no_text_is_logged(server):
    topic_client = TopicClient(server.settings)
    truncated_record = b'{"id": "invalid", "text": "zebra crossing'
    records = [
        encode_post("before", "zebra crossing"),
        truncated_record,
        encode_post("after", "zebra crossing"),
    ]

    topic_client.write_records(records, partition=0)
    topic_client.wait_until_committed()

    [dead_letter] = topic_client.read_records(server.settings.dead_topic)
    assert dead_letter.value() == truncated_record
    assert b"JSON" in dict(dead_letter.headers())["reason"]
    assert {"before", "after"} <= {verdict.id for verdict in topic_client.read_verdicts()}
    wait_until(lambda: count_log_events(server, "dead_letter"), "the dead_letter log event")
    assert "zebra" not in server.log_path.read_text()


def test_every_route_except_health_and_static_files_rejects_a_missing_or_wrong_token(server):
    _, openapi_document = server.send_request("/openapi.json")
    documented_paths = openapi_document["paths"].keys() - {"/healthz"}
    assert len(documented_paths) == 13
    other_paths = ("/openapi.json", "/nowhere", "/static/../metrics", "/healthz/", "//metrics")

    for path in (*documented_paths, *other_paths):
        for body, token in product((None, {}), (None, "wrong", API_TOKEN[:-1])):
            assert server.send_request(path, body, token)[0] == 401, path
    for path in ("/healthz", "/", "/docs", "/static/review.js"):
        assert server.send_request(path, token=None)[0] == 200


def test_a_review_and_its_retraction_reach_every_replica(server):
    topic_client = TopicClient(server.settings)
    attempt_numbers = count()

    def moderate_on_every_partition():
        post_id = f"paraphrase-{next(attempt_numbers)}"
        for partition in range(4):
            topic_client.write_records([encode_post(post_id, PARAPHRASED_HOAX_TEXT)], partition)
        topic_client.wait_until_committed()
        return [verdict.decision for verdict in topic_client.read_verdicts() if verdict.id == post_id]

    assert moderate_on_every_partition() == ["passed"] * 4
    assert server.send_request("/v1/feedback", {"id": "hoax", "text": HOAX_TEXT, "label": "rumor"})[0] == 200
    wait_until(lambda: moderate_on_every_partition() == ["flagged"] * 4, "both replicas to apply the review")
    assert server.send_request("/v1/feedback", {"id": "hoax", "label": None})[0] == 200
    wait_until(lambda: moderate_on_every_partition() == ["passed"] * 4, "both replicas to retract the review")


def test_a_promotion_reaches_every_replica_and_the_api_without_a_restart(server, alternative_model_directory):
    def get_replica_pids():
        return {replica["pid"] for replica in server.wait_for_healthy_replicas()}

    def get_model_versions():
        _, response = server.send_request("/v1/moderate", {"posts": [{"id": 1, "text": HOAX_TEXT}]})
        [verdict] = response["verdicts"]
        return {verdict["model"], *(replica["model"] for replica in server.wait_for_healthy_replicas())}

    original_pids = get_replica_pids()
    new_version = compute_directory_version(alternative_model_directory)

    promote_model(server.settings, str(alternative_model_directory), force=True)

    wait_until(lambda: get_model_versions() == {new_version}, "every replica to load the new model")
    assert get_replica_pids() == original_pids
    assert server.send_request("/metrics")[1].count(f'model="{new_version}"') == 2


def test_a_port_in_use_is_named_in_the_error(server, run_lexgan):
    result = run_lexgan(server.settings, "serve", "--port", server.port)

    assert result.returncode == 2
    assert f"port {server.port}" in result.stderr


def test_max_replicas_below_replicas_is_an_error(server, run_lexgan):
    result = run_lexgan(server.settings, "serve", "--replicas", 3, "--max-replicas", 2)

    assert result.returncode == 2
    assert "--max-replicas 2 is less than --replicas 3" in result.stderr


def test_sigkill_leaves_no_process_or_file_and_the_port_can_be_reused(server):
    processes = server.list_processes()
    [reaper] = [process for process in processes if "lexgan_workers.ray_reaper" in process.cmdline()]
    ray_directory = Path(reaper.cmdline()[3])
    assert ray_directory.stat().st_mode & 0o077 == 0

    server.process.kill()

    # Without the reaper, Ray's workers exit after a minute.
    wait_until(lambda: not any(map(is_process_alive, processes)), "every process to exit", timeout_seconds=20)
    assert server.send_request("/healthz") == (0, None)
    assert not ray_directory.exists()
    server.start(server.port)
    server.wait_for_healthy_replicas()


def test_sigterm_stops_every_replica_gracefully_and_leaves_no_process(server):
    processes = server.list_processes()

    server.process.send_signal(signal.SIGTERM)

    assert server.process.wait(120) == 0
    wait_until(lambda: not any(map(is_process_alive, processes)), "every process to exit", timeout_seconds=30)
    assert count_log_events(server, "stream_stopped") == 2
    assert KAFKA_PASSWORD not in server.log_path.read_text()
    assert API_TOKEN not in server.log_path.read_text()
