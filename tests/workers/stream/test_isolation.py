"""Records that fail their batch, and failures that must not be attributed to a record."""

import json
import threading
from itertools import count

import pytest
from kafka.errors import KafkaTimeoutError

from benchmarks.harness.services import TIMEOUT_SECONDS, wait_until
from lexgan import Moderator
from lexgan.feeds.messages import Decoder
from lexgan_workers import background_thread
from lexgan_workers.kafka.producer import MessageProducer
from lexgan_workers.stream import error_isolation, pipeline, processor
from lexgan_workers.stream.crash_isolation import CRASH_REASON
from lexgan_workers.stream.preflight import run_preflight_checks

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")


class ReplicaKilled(BaseException):
    """Ends the stream's thread with no handler running, as if its process had died."""


@pytest.fixture(autouse=True)
def retry_without_delay(monkeypatch):
    monkeypatch.setattr(background_thread, "RETRY_DELAY_SECONDS", 0)


def build_posts(post_count, texts_by_id=None):
    texts = {post_id: f"post number {post_id}" for post_id in range(post_count)} | (texts_by_id or {})
    return [json.dumps({"id": post_id, "text": text}).encode() for post_id, text in texts.items()]


def inject_error(monkeypatch, owner, function_name, substring, error_type):
    """Make a function raise an error that quotes its arguments, if they contain `substring`."""
    original_function = getattr(owner, function_name)

    def call_or_raise(*arguments):
        if substring in repr(arguments):
            raise error_type(arguments)
        return original_function(*arguments)

    monkeypatch.setattr(owner, function_name, call_or_raise)


def read_verdict_ids(topic_client):
    return sorted(int(verdict.id) for verdict in topic_client.read_verdicts())


def read_reasons_by_offset(topic_client):
    headers = [
        dict(letter.headers()) for letter in topic_client.read_records(topic_client.settings.dead_topic)
    ]
    reasons = {json.loads(header["source"])["offset"]: header["reason"].decode() for header in headers}
    assert len(reasons) == len(headers)
    return reasons


def wait_for_interruptions(stream, interruption_count):
    wait_until(lambda: stream.stats.get_status().counts["interruptions"] >= interruption_count, "retries")


def test_records_that_raise_are_dead_lettered_and_their_neighbours_are_published_once(
    settings, topic_client, process_pending_records, monkeypatch
):
    inject_error(monkeypatch, Decoder, "decode", "bad decoding", KeyError)
    inject_error(monkeypatch, Moderator, "score", "bad scoring", MemoryError)
    inject_error(monkeypatch, pipeline, "route_batch", "bad routing", TypeError)
    bad_texts = {0: "bad decoding", 40: "bad scoring", 41: "bad scoring", 99: "bad routing"}
    topic_client.write_records(build_posts(100, bad_texts), partition=0)

    counts = process_pending_records(settings)

    assert read_verdict_ids(topic_client) == sorted(set(range(100)) - bad_texts.keys())
    error_names = {0: "KeyError", 40: "MemoryError", 41: "MemoryError", 99: "TypeError"}
    assert read_reasons_by_offset(topic_client) == {
        offset: f"processing the record raised {name}" for offset, name in error_names.items()
    }
    assert (counts["records"], counts["dead"], counts["interruptions"]) == (100, 4, 0)


def test_record_that_kills_each_replica_is_dead_lettered(settings, topic_client, run_stream, monkeypatch):
    inject_error(monkeypatch, Moderator, "score", "fatal", ReplicaKilled)
    topic_client.write_records(build_posts(100, {70: "fatal"}), partition=0, **{"linger.ms": 200})

    def run_replica():
        with run_stream(settings) as stream:
            wait_until(
                lambda: not stream.is_alive() or topic_client.get_committed_offsets()[0] == 100, "an outcome"
            )
            return stream.is_alive()

    assert any(run_replica() for _ in range(6))
    assert read_verdict_ids(topic_client) == [*range(70), *range(71, 100)]
    assert read_reasons_by_offset(topic_client) == {70: CRASH_REASON}


def test_model_that_fails_on_every_post_dead_letters_nothing(settings, topic_client, run_stream, monkeypatch):
    first_post, *later_posts = build_posts(20)
    with run_stream(settings) as stream:
        topic_client.write_records([first_post], partition=0)
        topic_client.wait_until_committed()
        with monkeypatch.context() as patch:
            inject_error(patch, Moderator, "score", "", RuntimeError)
            topic_client.write_records(later_posts, partition=0)
            wait_for_interruptions(stream, 2)
        topic_client.wait_until_committed()

    assert read_verdict_ids(topic_client) == list(range(20))


def test_error_on_every_real_record_stops_dead_lettering_at_the_limit(
    settings, topic_client, run_stream, monkeypatch
):
    monkeypatch.setattr(error_isolation, "MAX_UNCONFIRMED_FAILURES", 3)
    inject_error(monkeypatch, Decoder, "decode", "post number", KeyError)
    topic_client.write_records(build_posts(20), partition=0)

    with run_stream(settings) as stream:
        wait_for_interruptions(stream, 1)

    assert read_reasons_by_offset(topic_client).keys() == {0, 1, 2}


@pytest.mark.parametrize("method_name", ["publish_to_topics", "commit_transaction"])
def test_kafka_errors_count_neither_against_a_record_nor_against_the_format(
    settings, topic_client, process_pending_records, monkeypatch, method_name
):
    original_method = getattr(MessageProducer, method_name)
    call_counter = count()

    def call_and_time_out_five_times(*arguments):
        original_method(*arguments)
        if next(call_counter) < 5:
            raise KafkaTimeoutError

    monkeypatch.setattr(MessageProducer, method_name, call_and_time_out_five_times)
    topic_client.write_records([b"not JSON"] * 10, partition=0, **{"linger.ms": 200})

    counts = process_pending_records(settings)

    assert counts["interruptions"] == 5
    reasons = read_reasons_by_offset(topic_client)
    assert len(reasons) == 10
    assert CRASH_REASON not in reasons.values()


def test_batches_are_bounded_by_decoded_text(settings, topic_client, process_pending_records, monkeypatch):
    monkeypatch.setattr(pipeline, "MAX_BATCH_COST", 5000)
    monkeypatch.setattr(processor, "MAX_POLL_PROCESSING_SECONDS", 0)
    original_decide = Moderator.decide
    batch_sizes = []

    def record_batch_size(moderator, posts, *arguments):
        batch_sizes.append(len(posts))
        return original_decide(moderator, posts, *arguments)

    monkeypatch.setattr(Moderator, "decide", record_batch_size)
    expanding_texts = dict.fromkeys(range(20), "\ufdfa" * 100)  # Each has a cost of 1,800.
    topic_client.write_records(build_posts(20, expanding_texts), partition=0, **{"linger.ms": 200})

    process_pending_records(settings)

    assert max(batch_sizes) == 3
    assert read_verdict_ids(topic_client) == list(range(20))


def test_batch_with_a_bad_checksum_is_fetched_again_and_then_dead_lettered(
    services, settings, topic_client, process_pending_records
):
    posts = build_posts(9)
    for start in (0, 3, 6):
        topic_client.write_records(posts[start : start + 3], partition=0, **{"linger.ms": 200})
    [segment_path] = services.directory.glob(f"kafka/{settings.input_topic}-0/*.log")
    with segment_path.open("r+b") as segment_file:
        segment_file.seek(segment_file.read().index(b"post number 4"))
        segment_file.write(b"X")

    sample = run_preflight_checks(settings)
    counts = process_pending_records(settings)

    reasons = read_reasons_by_offset(topic_client)
    assert 4 in reasons
    assert reasons.keys() == {source.offset for source in sample.rejections} <= {3, 4, 5}
    assert all("bad checksum" in reason for reason in reasons.values())
    assert read_verdict_ids(topic_client) == sorted(set(range(9)) - reasons.keys())
    assert counts["interruptions"] == 1


def test_batch_that_is_scored_during_a_failing_commit_is_published_once(
    settings, topic_client, process_pending_records, monkeypatch
):
    original_commit = MessageProducer.commit_transaction
    original_score = Moderator.score
    later_batch_scored = threading.Event()
    overlaps = []

    def score_and_notify(moderator, texts):
        if "post number 30" in texts:
            later_batch_scored.set()
        return original_score(moderator, texts)

    def commit_or_fail_once(producer, offsets, group_metadata):
        if not overlaps and [commit.offset for commit in offsets.values()] == [30]:
            overlaps.append(later_batch_scored.wait(TIMEOUT_SECONDS))
            raise KafkaTimeoutError
        original_commit(producer, offsets, group_metadata)

    monkeypatch.setattr(Moderator, "score", score_and_notify)
    monkeypatch.setattr(MessageProducer, "commit_transaction", commit_or_fail_once)
    topic_client.write_records(build_posts(60), partition=0, **{"linger.ms": 200})

    counts = process_pending_records(settings.model_copy(update={"batch_size": 10}))

    assert overlaps == [True]
    assert read_verdict_ids(topic_client) == list(range(60))
    assert (counts["posts"], counts["aborted"]) == (60, 1)
