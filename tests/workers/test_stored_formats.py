"""Data in format 1 opens unchanged. Commit ca52faf wrote the files in format_1/: never regenerate them."""

import json
import tarfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest
from kafka import TopicPartition
from kafka.structs import OffsetAndMetadata

from benchmarks.harness.load_generator import encode_post
from benchmarks.harness.services import wait_until
from lexgan.model.artifact import Model
from lexgan.model.thresholds import Thresholds
from lexgan_workers.kafka.clients import open_consumer
from lexgan_workers.kafka.offsets import OffsetCheckpoint
from lexgan_workers.kafka.producer import open_message_producer
from lexgan_workers.messages import Message
from lexgan_workers.settings import Settings
from lexgan_workers.storage.archive import open_archive
from lexgan_workers.storage.model_loader import load_initial_moderator
from lexgan_workers.storage.model_registry import open_model_registry
from lexgan_workers.storage.retraining_reports import ReportReader

FIXTURE_DIRECTORY = Path(__file__).with_name("format_1")
MODEL_VERSION = "3ac1427b76de"
REVIEW_TIME = datetime(2027, 1, 4, 9, 30, tzinfo=UTC)


def read_fixture_lines(file_name):
    return (FIXTURE_DIRECTORY / file_name).read_bytes().splitlines()


@pytest.fixture
def store_settings(tmp_path):
    with tarfile.open(FIXTURE_DIRECTORY / "store.tar.xz") as archive:
        archive.extractall(tmp_path)
    return Settings(model_store=str(tmp_path / "store"))


def test_the_pointer_names_the_pinned_live_model(store_settings):
    pointer = open_model_registry(store_settings).read_pointer()

    assert (pointer.live_version, pointer.pinned, pointer.number) == (MODEL_VERSION, True, 1)


def test_the_stored_model_gives_its_original_verdicts(store_settings):
    expected_verdicts = list(map(json.loads, read_fixture_lines("verdicts.jsonl")))

    moderator = load_initial_moderator(store_settings)
    verdicts = moderator.moderate([expected["text"] for expected in expected_verdicts])

    for verdict, expected in zip(verdicts, expected_verdicts, strict=True):
        assert (verdict.decision, verdict.story) == (expected["decision"], expected["story"])
        assert verdict.model == MODEL_VERSION
        assert verdict.rumor_score == pytest.approx(expected["rumor_score"], abs=1e-4)
        assert verdict.anomaly_score == pytest.approx(expected["anomaly_score"], abs=1e-4)
        assert [token.text for token in verdict.tokens] == [token["text"] for token in expected["tokens"]]


def test_the_stored_model_loads_in_torch_and_saves_to_the_same_bytes(store_settings, tmp_path):
    model = load_initial_moderator(store_settings).model

    model.save(tmp_path / "copy")

    assert model.networks.d_classify.state_dict()
    assert model.thresholds.expected_flagged_rate == 0.019
    for path in (tmp_path / "store" / "versions" / MODEL_VERSION).iterdir():
        assert (tmp_path / "copy" / path.name).read_bytes() == path.read_bytes()


def test_the_archive_returns_every_column(store_settings):
    archive = open_archive(store_settings)

    reviews = archive.read_feedback().values()
    [post] = archive.read_posts().to_pylist()

    assert [(review.id, review.label, review.reviewer, review.model) for review in reviews] == [
        ("17", "rumor", "ann", MODEL_VERSION),
        ("18", "non-rumor", "bo", None),
    ]
    assert all(review.text and review.created_at == REVIEW_TIME for review in reviews)
    expected_post = {"id": "20", "text": "the bridge is closed", "partition": 2, "offset": 41}
    assert post.items() >= (expected_post | {"at": REVIEW_TIME}).items()


def test_the_report_returns_every_field(store_settings):
    reader = ReportReader(store_settings)
    reader.start()
    try:
        report = wait_until(lambda: reader.latest_report, "the report")
    finally:
        reader.stop()

    assert (report.outcome, report.inputs_digest) == ("refused", "feedfacecafe")
    assert (report.live_version, report.candidate_version) == (MODEL_VERSION, "0123456789ab")
    assert [(check.name, check.passed) for check in report.checks] == [("labels", True), ("macro-F1", False)]
    assert report.written_at.year == 2027


def test_feedback_records_apply_to_the_stream(topic_client, settings, process_pending_records, tmp_path):
    # The dismissed post scores above this threshold, so only its review can make it pass.
    replace(Model.load(), thresholds=Thresholds(rumor=0.45, anomaly=0.5)).save(tmp_path)
    settings = settings.model_copy(update={"feedback_days": 36_500, "model": tmp_path})
    values = read_fixture_lines("feedback.jsonl")
    reviewed_texts = [json.loads(value)["text"] for value in values[:3]]
    with open_message_producer(settings, [settings.feedback_topic]) as producer:
        messages = [Message(json.loads(value)["id"].encode(), value) for value in values]
        producer.publish(settings.feedback_topic, messages)
    topic_client.write_records(encode_post(index, reviewed_texts) for index in range(3))

    process_pending_records(settings)

    outcomes = {
        verdict.id: (verdict.decision, verdict.feedback and verdict.feedback.lesson)
        for verdict in topic_client.read_verdicts()
    }
    assert outcomes == {"0": ("flagged", "17"), "1": ("passed", "18"), "2": ("passed", None)}


def test_the_stream_resumes_from_committed_offsets(settings, topic_client, texts, process_pending_records):
    [metadata] = read_fixture_lines("offset_metadata.json")
    commit = OffsetAndMetadata(3, metadata.decode())
    # Without `proven` from the metadata, this many undecodable records would stop the group.
    values = [*(encode_post(index, texts) for index in range(4)), *[b"not JSON"] * 200]
    topic_client.write_records(values, partition=0)
    with open_consumer(settings, group_id=settings.group) as consumer:
        consumer.commit({TopicPartition(settings.input_topic, 0): commit})

    counts = process_pending_records(settings)

    assert [verdict.id for verdict in topic_client.read_verdicts()] == ["3"]
    assert counts["dead"] == 200
    assert OffsetCheckpoint.from_commit(commit) == OffsetCheckpoint(3, 1799055000000, True)
