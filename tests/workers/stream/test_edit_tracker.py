import json
import time

from benchmarks.harness.services import wait_until
from lexgan.feeds.post import Post
from lexgan_workers.stream.edit_tracker import EditTracker
from lexgan_workers.stream.pipeline import CONTROL_TEXTS

FLAGGED_TEXT, PASSED_TEXT, _ = CONTROL_TEXTS


def test_a_harmless_edit_leaves_the_queue_and_a_new_replica_knows_the_earlier_flags(
    settings, topic_client, moderator, process_pending_records, run_api
):
    settings = settings.model_copy(update={"passed_topic": None})
    posts = [
        {"id": "edited", "text": FLAGGED_TEXT},
        {"id": "kept", "text": FLAGGED_TEXT, "platform": "x"},
        {"id": "edited", "text": PASSED_TEXT},
        {"id": "kept", "text": PASSED_TEXT, "platform": "mastodon"},
    ]
    topic_client.write_records((json.dumps(post).encode() for post in posts), partition=0)

    process_pending_records(settings)

    with run_api(settings) as send_request:
        page = wait_until(lambda: send_request("/v1/queue", {})[1].get("hand"), "the queue's rebuild")
        assert [(row["verdict"]["id"], row["posts"]) for row in page["rows"]] == [("kept", 1)]
        assert send_request("/v1/verdicts/edited")[1]["text"] == PASSED_TEXT
    later_posts = [Post("kept", text, platform="x") for text in (FLAGGED_TEXT, PASSED_TEXT)]
    scores = moderator.score([post.text for post in later_posts])
    tracker = EditTracker(settings)
    tracker.start()
    try:
        assert wait_until(lambda: tracker.find_edits(later_posts, scores, []), "the earlier flags") == [1]
    finally:
        tracker.stop()


def test_versions_on_different_partitions_are_ordered_by_their_input_timestamps(
    settings, topic_client, run_stream, run_api
):
    producer = topic_client.create_producer()
    flag_timestamp_ms = int(time.time() * 1000) - 60_000
    edit_delays_ms = {"earlier": -1, "simultaneous": 0, "later": 1}

    with run_stream(settings):
        for partition, text in enumerate([FLAGGED_TEXT, PASSED_TEXT]):
            for post_id, delay_ms in edit_delays_ms.items():
                timestamp_ms = flag_timestamp_ms + (delay_ms if text == PASSED_TEXT else 0)
                value = json.dumps({"id": post_id, "text": text})
                producer.produce(settings.input_topic, value, partition=partition, timestamp=timestamp_ms)
            producer.flush()
            topic_client.wait_until_committed()

    with run_api(settings) as send_request:
        page = wait_until(lambda: send_request("/v1/queue", {})[1].get("hand"), "the queue's rebuild")
        _, story = send_request(f"/v1/stories/{page['rows'][0]['verdict']['story']}")
        decisions = [send_request(f"/v1/verdicts/{post_id}")[1]["decision"] for post_id in edit_delays_ms]
    assert sorted(post["id"] for post in story["posts"]) == ["earlier", "simultaneous"]
    assert decisions == ["flagged", "flagged", "passed"]
