"""From a feed to a takedown and its reversal, through the stream, the HTTP API, Kafka and a receiver."""

import json
from collections import Counter
from uuid import uuid4

import pytest

from benchmarks.harness.load_generator import encode_post
from benchmarks.harness.services import wait_until
from benchmarks.harness.topic_client import TopicClient
from lexgan_workers.actions import repost_scanner, webhook_client
from lexgan_workers.commands.revoke import revoke_reviews

KNOWN_POST_COUNT = 900
POST_COUNT = 1000


@pytest.fixture(scope="module")
def verdicts_by_decision(moderator, texts):
    return {verdict.decision: verdict for verdict in moderator.moderate(texts)}


def read_events(topic_client):
    topic = topic_client.settings.actions_topic
    return [json.loads(record.value()) for record in topic_client.read_records(topic)]


def wait_for_event_count(topic_client, event_count):
    wait_until(lambda: len(read_events(topic_client)) >= event_count, f"{event_count} events")


def count_events_by_post(events, *actions):
    return Counter(int(event["id"]) for event in events if event["action"] in actions)


def test_each_post_gets_one_action_and_one_retraction_and_a_failing_receiver_gets_all(
    services, receiver, run_stream, run_api, verdicts_by_decision, monkeypatch
):
    monkeypatch.setattr(webhook_client, "REQUEST_TIMEOUT_SECONDS", 0.5)
    settings = services.create_settings(**receiver.settings_values)
    topic_client = TopicClient(settings)
    verdict = verdicts_by_decision["flagged"]

    def feed_posts(post_numbers):
        topic_client.write_records(encode_post(number, [verdict.text]) for number in post_numbers)
        topic_client.wait_until_committed()

    def set_status_after_accepting(event_count, status):
        """Make the receiver respond with `status` from `event_count` events on, and wait for two retries."""
        failed_events = []

        def get_status(event):
            if len(receiver.accepted_events) < event_count:
                return 204
            failed_events.append(event)
            return status

        receiver.get_status = get_status
        return lambda: len(failed_events) > 2

    with run_stream(settings):
        has_failed = set_status_after_accepting(100, 503)
        feed_posts(range(KNOWN_POST_COUNT))
        with run_api(settings) as send_request:
            story_path = f"/v1/stories/{verdict.story}?limit=1"
            wait_until(lambda: send_request(story_path)[1].get("total") == KNOWN_POST_COUNT, "the posts")
            request = {"request_id": uuid4().hex, "stories": [verdict.story], "label": "rumor"}
            [review] = send_request("/v1/reviews", request)[1]["reviews"]
            wait_until(has_failed, "the receiver to fail")
            wait_until(set_status_after_accepting(200, None), "the receiver to hang")
            feed_posts(range(KNOWN_POST_COUNT - 50, KNOWN_POST_COUNT + 50))
            wait_for_event_count(topic_client, KNOWN_POST_COUNT + 50)
        receiver.stop()
        feed_posts(range(POST_COUNT))

    with run_api(settings) as send_request:
        wait_for_event_count(topic_client, POST_COUNT)
        wait_until(lambda: "lexgan_webhook_failures_total 0" not in send_request("/metrics")[1], "a failure")
        receiver.get_status = lambda event: 204
        receiver.start()
        wait_until(
            lambda: send_request("/v1/reviews/undo", {"reviews": [review["event_id"]]})[0] == 200, "the undo"
        )
        wait_until(lambda: len(receiver.get_distinct_events()) >= 2 * POST_COUNT, "all deliveries")
        assert f'lexgan_actions_total{{action="retracted"}} {POST_COUNT - 1}' in send_request("/metrics")[1]

    events = read_events(topic_client)
    assert count_events_by_post(events[:POST_COUNT], "confirmed", "matched") == Counter(range(POST_COUNT))
    assert count_events_by_post(events[POST_COUNT:], "retracted") == Counter(range(POST_COUNT))
    assert len(events) == 2 * POST_COUNT
    assert receiver.get_distinct_events() == events


def test_two_replicas_act_once_on_the_passed_posts_of_a_story_until_a_revocation(
    settings, topic_client, run_api, verdicts_by_decision, monkeypatch
):
    monkeypatch.setattr(repost_scanner, "SCAN_DELAY_SECONDS", 0.1)
    text = verdicts_by_decision["passed"].text
    topic_client.write_records(encode_post(number, [text]) for number in range(50))
    edited_post = encode_post(49, ["edited to say something else"])
    rewording = encode_post(50, [f"{text} honestly"])
    topic_client.write_records([edited_post, rewording])

    def read_distinct_events():
        """Both replicas may copy a review from the feedback topic. Posts' events have random ids."""
        return list({event["event_id"]: event for event in read_events(topic_client)}.values())

    with run_api(settings) as send_request, run_api(settings):
        assert send_request("/v1/feedback", {"id": "0", "text": text, "label": "rumor"})[0] == 200
        wait_until(lambda: len(read_distinct_events()) >= 49, "the actions")
        revoke_reviews(settings, "admin", since=None, until=None, dry_run=False)
        wait_until(lambda: len(read_distinct_events()) >= 2 * 49, "the retractions")

    events = read_distinct_events()
    assert count_events_by_post(events, "confirmed", "matched") == Counter(range(49))
    assert count_events_by_post(events, "retracted") == Counter(range(49))
