"""Reviews, undos and the history through the HTTP API, on real Kafka. Each test has its own stories."""

import csv
import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from urllib.parse import urlencode

import msgspec
import psutil
import pytest
from pydantic import SecretStr

from benchmarks.harness.services import wait_until
from benchmarks.harness.topic_client import TopicClient
from lexgan.feeds.post import Deletion, Post
from lexgan.text.story_key import compute_story_key
from lexgan_workers.commands.forget import forget_posts
from lexgan_workers.commands.revoke import revoke_reviews
from lexgan_workers.feedback import producer
from lexgan_workers.feedback.reader import read_latest_feedback
from lexgan_workers.kafka import broker_probe
from lexgan_workers.kafka.producer import open_message_producer
from lexgan_workers.messages import Message

REVIEWERS = ("ann", "bo", "cy")


class ApiClient:
    def __init__(self, settings, send_request, moderator):
        self.settings = settings
        self.send_request = send_request
        self.topic_client = TopicClient(settings)
        self._moderator = moderator

    def publish_flags(self, *posts):
        """Publish a flagged verdict on each post, whatever the model's decision, and wait for the last."""
        verdicts = [
            msgspec.structs.replace(verdict, decision="flagged", reason="classifier")
            for verdict in self._moderator.moderate(posts)
        ]
        values = map(msgspec.json.encode, verdicts)
        self.topic_client.write_records(values, topic=self.settings.flagged_topic, partition=0)
        wait_until(lambda: self.send_request(f"/v1/stories/{verdicts[-1].story}")[0] == 200, "the flags")

    def review(self, reviewer, text, label, **fields):
        body = {"request_id": secrets.token_hex(), "stories": [compute_story_key(text)], "label": label}
        return self.send_request("/v1/reviews", body | fields, reviewer)[1]

    def undo(self, reviewer, response):
        body = {"reviews": [review["event_id"] for review in response["reviews"]]}
        return self.send_request("/v1/reviews/undo", body, reviewer)[1]

    def list_reviews(self, **query):
        return self.send_request(f"/v1/reviews?{urlencode(query)}")[1]

    def get_history(self, text):
        reviews = self.list_reviews(story=compute_story_key(text))["reviews"]
        return [(review["reviewer"], review["action"], review["status"]) for review in reviews]

    def get_state(self, text):
        story_key = compute_story_key(text)
        state = self.send_request("/v1/queue/sync", {"stories": [story_key]})[1]["stories"][story_key]
        return state["label"] or state["state"]

    def wait_for_reason(self, text, expected_reason):
        def has_reason():
            [verdict] = self.send_request("/v1/moderate", {"posts": [{"id": 0, "text": text}]})[1]["verdicts"]
            return (verdict.get("reason") == "review") == (expected_reason == "review")

        wait_until(has_reason, f"the reason {expected_reason}", 20)

    def read_events(self, text):
        events = [
            json.loads(record.value())
            for record in self.topic_client.read_records(self.settings.actions_topic)
        ]
        return [
            event for event in events if event["story"] == compute_story_key(text) and "cause" not in event
        ]


@pytest.fixture(scope="module")
def api(services, run_api, moderator):
    settings = services.create_settings(review_tokens={name: SecretStr(name) for name in REVIEWERS})
    with run_api(settings) as send_request:
        yield ApiClient(settings, send_request, moderator)


def test_an_undo_restores_the_replaced_review_and_the_history_keeps_every_step(api):
    text = "the Tolvik bakery puts sawdust in its cakes"
    api.publish_flags(Post("a1", text))
    first_response = api.review("ann", text, "rumor", note="seen on TV")
    assert api.review("bo", text, "non-rumor")["skipped"][0]["by"] == "ann"
    second_response = api.review("bo", text, "non-rumor", replace=True)
    assert api.get_state(text) == "non-rumor"

    assert api.undo("cy", second_response) == api.undo("bo", second_response)

    assert api.get_state(text) == "rumor"
    api.wait_for_reason(text, "review")
    assert api.get_history(text) == [
        ("cy", "retracted", None),
        ("bo", "dismissed", "retracted"),
        ("ann", "confirmed", "in-force"),
    ]
    api.undo("ann", first_response)
    assert api.get_state(text) == "pending"
    api.wait_for_reason(text, None)
    events = api.read_events(text)
    assert [event["action"] for event in events] == ["confirmed", "dismissed", "retracted", "retracted"]
    assert events[0].items() >= {"schema": 1, "id": "a1", "note": "seen on TV", "view": "flagged"}.items()
    assert "sawdust" not in str(events)


def test_a_null_label_retracts_the_callers_review_and_a_resent_request_changes_nothing(api):
    text = "the Orsk ferry carries forty tigers"
    for reviewer, label in [("ann", "non-rumor")] * 2 + [("bo", "rumor")] + [("ann", None)] * 2:
        assert (
            api.send_request("/v1/feedback", {"id": "b1", "text": text, "label": label}, reviewer)[0] == 200
        )

    assert api.get_history(text) == [
        ("ann", "retracted", None),
        ("bo", "confirmed", "in-force"),
        ("ann", "dismissed", "retracted"),
    ]
    api.send_request("/v1/feedback", {"id": "b1", "label": None})
    assert api.get_state(text) == "gone"


def test_reviews_of_one_id_with_other_wordings_or_platforms_are_independent(api):
    texts = ["zebras govern Lund", "walnuts repel lightning strikes", "Mars has a secret railway"]
    for text, platform in zip(texts, ["x", "x", "mastodon"], strict=True):
        api.publish_flags(Post("c1", text, platform=platform))
        api.review("ann", text, "rumor")
    assert [api.get_state(text) for text in texts] == ["rumor"] * 3

    forget_posts(api.settings, [Deletion("c1", "x")])

    records = [record for record in read_latest_feedback(api.settings).values() if record.id == "c1"]
    assert sorted(record.text for record in records) == ["", "", texts[2]]
    for text in texts:
        api.wait_for_reason(text, "review")
    api.send_request("/v1/feedback", {"id": "c1", "platform": "mastodon", "label": None}, "ann")
    assert [api.get_state(text) for text in texts] == ["rumor", "rumor", "pending"]


def test_a_review_outlives_its_posts_and_matches_rewordings_while_one_survives(api):
    text = "Volcano erupts under Quenby harbour and melts eleven fishing trawlers overnight"
    api.publish_flags(Post("d1", f"RT @first: {text}"), Post("d2", text))
    response = api.review("ann", text, "rumor")

    def delete_post(post_id, expected_text):
        api.topic_client.write_records([post_id.encode()], topic=api.settings.deleted_topic)
        wait_until(lambda: read_latest_feedback(api.settings)["d1"].text == expected_text, "the replacement")

    delete_post("d1", text)
    api.wait_for_reason(
        "A volcano has erupted under Quenby harbour, melting eleven fishing trawlers", "review"
    )
    delete_post("d2", "")

    api.wait_for_reason(f"RT @later: {text}", "review")
    [review] = api.list_reviews(search="d1")["reviews"]
    assert (review["status"], review["text"]) == ("in-force", None)
    api.undo("ann", response)
    api.wait_for_reason(text, None)
    assert api.review("ann", text, "rumor")["skipped"][0]["cause"] == "gone"


def test_another_producers_feedback_enters_the_history_and_a_revocation_restores_it(api):
    text = "the mayor of Brill owns a dragon"
    record = {"id": "e1", "label": "rumor", "reviewer": "script", "at": datetime.now(UTC), "text": text}

    def publish_feedback(value):
        with open_message_producer(api.settings, [api.settings.feedback_topic]) as message_producer:
            message_producer.publish(api.settings.feedback_topic, [Message(b"e1", value)])

    publish_feedback(msgspec.json.encode(record))
    wait_until(lambda: api.get_state(text) == "rumor", "the imported review")
    since = datetime.now(UTC)
    api.send_request("/v1/feedback", {"id": "e1", "text": text, "label": "non-rumor"}, "cy")
    assert api.get_state(text) == "non-rumor"

    assert len(revoke_reviews(api.settings, "cy", since, None, dry_run=False)) == 1

    wait_until(lambda: api.get_state(text) == "rumor", "the revocation")
    api.wait_for_reason(text, "review")
    publish_feedback(b"")
    wait_until(lambda: api.get_state(text) == "gone", "the tombstone")
    assert [event["reviewer"] for event in api.read_events(text)] == ["script", "cy", "lexgan revoke", ""]


def test_the_history_is_paged_filtered_and_searched_by_a_reposts_id(api):
    texts = [f"goats elected in ward {index}" for index in range(5)]
    api.publish_flags(*(Post(f"f{index}", text) for index, text in enumerate(texts * 2)))
    since = datetime.now(UTC).isoformat()
    responses = [api.review("bo", text, "non-rumor") for text in texts]
    api.undo("bo", responses[1])
    query = {"reviewer": "bo", "since": since, "retracted": "false", "limit": 3}

    first_page = api.list_reviews(**query)
    second_page = api.list_reviews(**query, cursor=first_page["next"])

    assert [review["id"] for review in first_page["reviews"] + second_page["reviews"]] == [
        "f4",
        "f3",
        "f2",
        "f0",
    ]
    assert second_page["next"] is None
    assert [review["text"] for review in api.list_reviews(search="f7 GOATS")["reviews"]] == [texts[2]]
    _, story = api.send_request(f"/v1/stories/{compute_story_key(texts[2])}?limit=1")
    assert (story["total"], story["next"], story["posts"][0]["id"], len(story["reviews"])) == (2, 1, "f2", 1)


def test_reach_counts_the_unflagged_recent_posts_that_a_confirmation_would_flag(api, texts):
    broad_text = "happy birthday to my wonderful sister, love you lots"
    reworded_text = "Ferry sinks near Orsk harbor, twelve sailors feared drowned"
    narrow_text = "ostriches run Fenwick bank"
    api.publish_flags(Post("g1", broad_text), Post("g2", narrow_text), Post("g3", reworded_text))
    post_texts = [
        *texts[:88],
        *(f"{reworded_text} {index}" for index in range(12)),
        broad_text,
        *(f"{broad_text} walrus trombone glacier papaya lantern saddle {index}" for index in range(20)),
    ]
    posts = [{"id": f"r{index}", "text": text} for index, text in enumerate(post_texts)]
    api.topic_client.write_records(map(msgspec.json.encode, posts))
    api.topic_client.write_records([b"r120"], topic=api.settings.deleted_topic)

    def get_reach(text):
        return api.send_request("/v1/reach", {"stories": [compute_story_key(text)]})[1]

    wait_until(lambda: get_reach(broad_text)["sampled"] == 120, "the sample")

    reach = get_reach(broad_text)
    assert (reach["matched"], reach["unrelated"], reach["broad"], len(reach["examples"])) == (19, 19, True, 5)
    reach = get_reach(reworded_text)
    assert (reach["matched"], reach["unrelated"], reach["broad"]) == (12, 0, False)
    reach = get_reach(narrow_text)
    assert (reach["matched"], reach["broad"], reach["examples"]) == (0, False, [])


def test_while_kafka_is_paused_every_response_is_true_and_a_resend_records_one_review(
    api, services, monkeypatch
):
    text = "the Amber tunnel is made of cheese"
    api.publish_flags(Post("h1", text))
    api.send_request("/v1/feedback", {"id": "h0", "text": "connect the producer", "label": "non-rumor"})
    broker_process = psutil.Process(services.kafka.process.pid)

    with monkeypatch.context() as patch:
        patch.setattr(producer, "PUBLISH_TIMEOUT_SECONDS", 0.3)
        broker_process.suspend()
        try:
            assert api.review("ann", text, "rumor", request_id="h")["recorded"] is None
            patch.setattr(broker_probe, "RESPONSE_TIMEOUT_SECONDS", 0.1)
            wait_until(lambda: not api.send_request("/healthz")[1]["kafka"], "the probe", 20)
            assert api.review("bo", text, "non-rumor")["recorded"] is False
        finally:
            broker_process.resume()
    wait_until(lambda: api.send_request("/v1/queue/sync", {})[1]["kafka"], "the probe")
    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(lambda _: api.review("ann", text, "rumor", request_id="h"), range(4)))

    [event] = api.read_events(text)
    assert {response["reviews"][0]["event_id"] for response in responses} == {event["event_id"]}


def test_the_export_has_the_history_and_no_cell_is_a_formula(api, run_lexgan, tmp_path):
    note = '=HYPERLINK("http://example.com"),\né'
    since = datetime.now(UTC).isoformat()
    api.send_request(
        "/v1/feedback", {"id": "-1+1", "text": "an export", "label": "rumor", "note": note}, "cy"
    )

    csv_result = run_lexgan(api.settings, "reviews", "export", "--since", since)
    run_lexgan(api.settings, "reviews", "export", "--out", tmp_path / "reviews.jsonl")

    [row] = csv.DictReader(csv_result.stdout.splitlines())
    assert (row["id"], row["reviewer"], row["note"]) == ("'-1+1", "cy", "'" + note.replace("\n", " "))
    entries = list(map(json.loads, (tmp_path / "reviews.jsonl").read_text().splitlines()))
    reviews = api.list_reviews(limit=1000)["reviews"]
    assert all(review.items() >= entry.items() for review, entry in zip(reviews, entries, strict=True))
    assert entries[0]["note"] == note
