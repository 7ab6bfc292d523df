"""Deletions on real Kafka and Redis, checked by searching every store for the posts' marker words."""

import json
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from kafka.admin import ConfigResource
from pyarrow import ArrowException, parquet
from pydantic import SecretStr
from redis import Redis

from benchmarks.harness.services import wait_until
from lexgan.feeds.post import Deletion
from lexgan_workers.commands.forget import forget_posts
from lexgan_workers.commands.models import promote_model
from lexgan_workers.feedback.reader import read_latest_feedback
from lexgan_workers.formats.delete_notice import encode_delete_notice
from lexgan_workers.formats.feedback_record import FeedbackRecord
from lexgan_workers.kafka.admin import fetch_segment_roll_interval_ms
from lexgan_workers.kafka.clients import open_admin_client
from lexgan_workers.kafka.producer import open_message_producer
from lexgan_workers.storage.archive import open_archive
from lexgan_workers.storage.verdict_cache import VerdictCache
from lexgan_workers.training.archive_sync import sync_and_prune_archive

RUMOR = "BREAKING: police confirm gunman holding at least 10 hostages, reports say"
DID = "did:plc:gone"
POSTS_BY_MARKER = {
    "tweet": {"id": "4242", "platform": "x", "author_id": "1"},
    "status": {"id": "17", "platform": "mastodon", "author_id": "7"},
    "account": {"id": "18", "platform": "x", "author_id": "7"},
    "bluesky": {"id": f"at://{DID}/app.bsky.feed.post/1"},
}
# Writes an archive file, and is killed before it can rename the file.
KILLED_WRITER_SCRIPT = """
import os, signal, sys
from datetime import UTC, datetime
from types import SimpleNamespace
from lexgan_workers.storage.archive import Archive
from lexgan_workers.storage.object_store import ObjectStore

store = ObjectStore(sys.argv[1], [])
store._filesystem = SimpleNamespace(
    create_dir=store._filesystem.create_dir,
    open_output_stream=store._filesystem.open_output_stream,
    move=lambda *_: os.kill(os.getpid(), signal.SIGKILL),
)
Archive(store).add_posts([{"id": "17", "text": sys.argv[2], "at": datetime.now(UTC)}])
"""


@pytest.fixture
def settings(services, tmp_path, monkeypatch):
    """Settings with a model store. The store and the temporary directory are both under `tmp_path`."""
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    settings = services.create_settings(model_store=SecretStr(str(tmp_path / "store")))
    promote_model(settings, None)
    return settings


def create_text(marker):
    return f"{RUMOR} zz{marker}zz"


def encode_post(marker, post):
    return json.dumps(post | {"text": create_text(marker)}).encode()


def find_markers(content):
    return set(re.findall(r"zz([a-z]+)zz", str(content)))


def read_all_files(directory):
    """Return the content of every file under `directory`, hidden ones included, with Parquet decoded."""
    contents = []
    for path in filter(Path.is_file, directory.rglob("*")):
        if "versions" not in path.parts:
            with suppress(OSError, ArrowException):
                contents.append(path.read_bytes())
                contents.append(parquet.ParquetFile(path).read().to_pylist())
    return contents


def read_cached_verdicts(services, settings):
    with Redis(port=services.redis.port) as redis:
        return [redis.get(key) for key in redis.scan_iter(f"*{settings.group}*")]


def read_queue_rows(send_request):
    return wait_until(lambda: send_request("/v1/queue", {})[1].get("hand"), "the queue's rebuild")["rows"]


def publish_messages(settings, topic, messages):
    with open_message_producer(settings, [topic]) as producer:
        producer.publish(topic, messages)


def create_review(post_id, marker, age_days=0, **attributes):
    created_at = datetime.now(UTC) - timedelta(age_days)
    return FeedbackRecord(
        id=post_id,
        label="rumor",
        reviewer="ann",
        created_at=created_at,
        text=create_text(marker),
        **attributes,
    )


def test_no_store_keeps_a_deleted_post_or_account_even_after_a_killed_write(
    services, settings, topic_client, run_api, run_stream, tmp_path
):
    def find_markers_by_store():
        return {
            "Redis": find_markers(read_cached_verdicts(services, settings)),
            "feedback": find_markers(read_latest_feedback(settings)),
            "files": find_markers(read_all_files(tmp_path)),
        }

    def check_cached_or_resend():
        # The stream skips cache writes for a while after a slow Redis response, so one post may not suffice.
        topic_client.write_records(encode_post(marker, post) for marker, post in POSTS_BY_MARKER.items())
        topic_client.wait_until_committed()
        return find_markers(read_cached_verdicts(services, settings)) == POSTS_BY_MARKER.keys()

    def submit_review(marker, label="rumor"):
        review = {"id": POSTS_BY_MARKER[marker]["id"], "text": create_text(marker), "label": label}
        return send_request("/v1/feedback", review)[0]

    with run_stream(settings), run_api(settings) as send_request:
        wait_until(check_cached_or_resend, "the verdicts to be cached")
        wait_until(lambda: find_markers(read_queue_rows(send_request)) == POSTS_BY_MARKER.keys(), "the rows")
        assert [submit_review(marker) for marker in POSTS_BY_MARKER] == [200] * 4
        sync_and_prune_archive(settings, open_archive(settings))
        command = [sys.executable, "-c", KILLED_WRITER_SCRIPT, tmp_path / "store", create_text("status")]
        assert subprocess.run(command).returncode == -signal.SIGKILL
        [partial_file_path] = tmp_path.glob("store/archive/posts/.*")
        assert find_markers(parquet.ParquetFile(partial_file_path).read().to_pylist()) == {"status"}
        assert all(markers == POSTS_BY_MARKER.keys() for markers in find_markers_by_store().values())

        account_event = {"did": DID, "active": False, "status": "deleted", "seq": 1}
        input_events = [
            {"stream": ["public"], "event": "delete", "payload": "4242"},
            {"stream": ["public"], "event": "delete", "payload": "17"},
            {"did": DID, "time_us": 1, "kind": "account", "account": account_event},
        ]
        topic_client.write_records(json.dumps(event).encode() for event in input_events)
        notice = encode_delete_notice(Deletion("7", "x", "account"))
        topic_client.write_records([b"{}", notice.value], topic=settings.deleted_topic)

        expected_markers = {store: {"tweet"} for store in ("Redis", "feedback", "files")}
        wait_until(lambda: find_markers_by_store() == expected_markers, "the deleted text to be removed")
        assert submit_review("tweet", label=None) == 200
        wait_until(lambda: find_markers(read_queue_rows(send_request)) == {"tweet"}, "the queue to follow")
        assert [submit_review(marker) for marker in POSTS_BY_MARKER] == [200, 410, 410, 410]
        assert [send_request(f"/v1/verdicts/{post_id}")[0] for post_id in (4242, 17, 18)] == [200, 404, 404]
    sync_and_prune_archive(settings, open_archive(settings))
    assert find_markers(read_all_files(tmp_path)) == {"tweet"}


def test_forget_needs_no_replica_and_a_later_stream_does_not_cache_the_posts(
    services, settings, topic_client, run_stream, tmp_path
):
    reviews = [
        create_review(
            marker=marker, post_id=post["id"], platform=post.get("platform"), author_id=post.get("author_id")
        )
        for marker, post in POSTS_BY_MARKER.items()
    ]
    publish_messages(settings, settings.feedback_topic, [review.to_message() for review in reviews])
    open_archive(settings).update_feedback({review.id: review for review in reviews})

    deletions = [Deletion("4242", "mastodon"), Deletion("7", None, "account"), Deletion(DID, None, "account")]
    forget_posts(settings, deletions)

    assert find_markers(read_latest_feedback(settings)) == find_markers(read_all_files(tmp_path)) == {"tweet"}
    with Redis(port=services.redis.port) as redis:
        redis.flushall()
    with run_stream(settings), closing(VerdictCache(settings)) as verdict_cache:

        def check_cached_or_resend():
            posts = reversed(POSTS_BY_MARKER.items())
            topic_client.write_records((encode_post(marker, post) for marker, post in posts), partition=0)
            topic_client.wait_until_committed()
            return verdict_cache.get_verdict("4242")

        wait_until(check_cached_or_resend, "the remaining verdict to be cached")
    assert find_markers(read_cached_verdicts(services, settings)) == {"tweet"}


def test_kafka_compacts_deleted_reviews_on_quiet_partitions_whatever_their_age_and_partitioner(
    services, settings, topic_client, run_api
):
    topic = settings.feedback_topic
    topic_config = {"max.compaction.lag.ms": "2000", "file.delete.delay.ms": "0"}
    with open_admin_client(settings) as admin_client:
        admin_client.alter_configs([ConfigResource("topic", topic, topic_config)])
        admin_client.alter_configs([ConfigResource("broker", "1", {"log.cleaner.backoff.ms": "200"})])
    wait_until(lambda: fetch_segment_roll_interval_ms(settings, topic) == 2000, "the topic's new config")

    def find_markers_on_disk():
        return find_markers([read_all_files(path) for path in services.directory.glob(f"kafka/{topic}-*")])

    with run_api(settings):
        messages = [
            create_review("0", "kept").to_message(0),
            create_review("1", "expired", age_days=40).to_message(0),
            *(create_review("2", "repeated").to_message(partition) for partition in range(3)),
        ]
        publish_messages(settings, topic, messages)
        assert find_markers_on_disk() == {"kept", "expired", "repeated"}
        topic_client.write_records([b"1", b"2", b"3"], topic=settings.deleted_topic)
        wait_until(lambda: read_latest_feedback(settings)["2"].is_deleted, "the replacement")
        publish_messages(settings, topic, [create_review("3", "late").to_message(3)])

        wait_until(lambda: find_markers_on_disk() == {"kept"}, "compaction")
