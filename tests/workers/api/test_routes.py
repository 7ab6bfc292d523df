import json
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import msgspec
import pytest
from pydantic import SecretStr

from benchmarks.harness.delivery_check import are_verdicts_equivalent
from benchmarks.harness.services import wait_until
from lexgan.inference.verdict import Verdict
from lexgan_workers.api import review_routes
from lexgan_workers.feedback.reader import read_latest_feedback
from lexgan_workers.kafka.clients import BrokerError
from lexgan_workers.kafka.producer import open_message_producer
from lexgan_workers.messages import Message
from lexgan_workers.reviews.writer import ReviewWriter

DAM_RUMOR = "Dam reportedly bursts near Tolvik, 40 feared drowned, officials say"
HOSTAGE_RUMOR = "BREAKING: police confirm gunman holding at least 10 hostages, reports say"
REVIEW_TOKEN = "ann-token"
SCORE_TOKEN = "bot-token"


@pytest.fixture(scope="module")
def api_settings(services):
    return services.create_settings(
        review_tokens={"ann": SecretStr(REVIEW_TOKEN)}, score_tokens={"bot": SecretStr(SCORE_TOKEN)}
    )


@pytest.fixture(scope="module")
def send_request(api_settings, run_api):
    """Yield the request function of an API server that the tests of this module share."""
    with run_api(api_settings) as send_request:
        yield send_request


def encode_post(post_id, text):
    return json.dumps({"id": post_id, "text": text}).encode()


def get_post_counts(send_request):
    """Wait until the queue is rebuilt, and return each row's post count by the id of its first post."""
    page = wait_until(lambda: send_request("/v1/queue", {})[1].get("hand"), "the queue to be rebuilt")
    return {row["verdict"]["id"]: row["posts"] for row in page["rows"]}


def test_concurrent_requests_each_get_the_same_verdicts_as_the_library(send_request, moderator, texts):
    def request_verdicts(text_indices):
        posts = [{"id": index, "text": texts[index]} for index in text_indices]
        _, response = send_request("/v1/moderate", {"posts": posts}, SCORE_TOKEN)
        return msgspec.convert(response["verdicts"], list[Verdict])

    expected_verdicts = moderator.moderate(texts)
    index_ranges = [range(start, start + start % 7) for start in range(100)]
    with ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(request_verdicts, index_ranges))

    for text_indices, verdicts in zip(index_ranges, responses, strict=True):
        assert [int(verdict.id) for verdict in verdicts] == list(text_indices)
        assert all(
            are_verdicts_equivalent(verdict, expected_verdicts[int(verdict.id)]) for verdict in verdicts
        )


@pytest.mark.parametrize(
    ("route", "body", "expected_status", "expected_detail"),
    [
        ("moderate", b"{", 422, "can't be decoded"),
        ("moderate", b'{"posts": [{"id": "\xff", "text": ""}]}', 422, "can't be decoded"),
        ("moderate", {"posts": [{"id": "1"}]}, 422, "`text`"),
        ("moderate", {"posts": [{"id": "1", "text": "a"}] * 1001}, 413, "1,000 posts"),
        ("moderate", {"posts": [{"id": "1", "text": "a" * 2**22}]}, 413, "bytes"),
        ("feedback", {"id": "1", "text": "a", "label": "spam"}, 422, "spam"),
        ("reviews", {"request_id": "1", "stories": ["a"], "label": "rumor", "note": "a" * 2001}, 422, "note"),
        ("reviews?limit=0", None, 422, "limit"),
        ("reviews?reviewr=ann", None, 422, "reviewr"),
        ("reviews?cursor=1", None, 422, "`cursor`"),
        ("reviews/undo", {"reviews": ["1"]}, 404, "`event_id` '1'"),
        ("feedback", {"id": "1", "text": "a"}, 422, "`label`"),
        ("feedback", {"id": "1", "label": "rumor"}, 422, "text"),
        ("feedback", {"id": "1", "text": "ж" * 600_000, "label": "rumor"}, 413, "the limit"),
        ("feedback", {"id": "1", "text": "\ufdfa" * 60_000, "label": "rumor"}, 413, "once normalised"),
        ("moderate", {"posts": [{"id": "1", "text": "\ufdfa" * 60_000}]}, 413, "post 0 has more than"),
        ("moderate", {"posts": [{"id": "1", "text": "\ufdfa" * 300}] * 1000}, 413, "4,194,304 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_invalid_request_is_rejected_with_its_cause(
    send_request, route, body, expected_status, expected_detail
):
    status, response = send_request(f"/v1/{route}", body)

    assert status == expected_status
    assert expected_detail in response["detail"]


def test_a_request_of_several_steps_is_answered_in_full(send_request):
    posts = [{"id": str(index), "text": f"{index} " + "good morning " * 50} for index in range(300)]

    _, response = send_request("/v1/moderate", {"posts": posts})

    assert [{"id": verdict["id"], "text": verdict["text"]} for verdict in response["verdicts"]] == posts


def test_half_an_emoji_is_read_as_the_replacement_character_in_every_route(send_request):
    post = {"id": "half\ud83d", "text": "cut 😀 \ud83d", "author": "\ude00"}

    [verdict] = send_request("/v1/moderate", {"posts": [post]})[1]["verdicts"]
    _, review = send_request("/v1/feedback", post | {"label": "non-rumor"})

    assert (verdict["id"], verdict["text"], verdict["author"]) == ("half\ufffd", "cut 😀 \ufffd", "\ufffd")
    assert (review["id"], review["text"]) == (verdict["id"], verdict["text"])
    assert send_request("/v1/queue", {"search": "\ud83d"})[0] == 200


def test_valid_metadata_is_copied_to_the_verdict_and_invalid_metadata_is_omitted(send_request):
    valid_metadata = {
        "platform": "forum",
        "author": "ann",
        "author_id": "7",
        "created_at": "2027-01-05T10:00:00Z",
        "url": "https://forum.example/1",
    }
    invalid_metadata = {"author": {"name": "ann"}, "created_at": "today", "url": "javascript:alert(1)"}
    posts = [{"id": 1, "text": "hello", **metadata} for metadata in (valid_metadata, invalid_metadata)]

    valid_verdict, invalid_verdict = send_request("/v1/moderate", {"posts": posts})[1]["verdicts"]

    assert valid_verdict.items() >= valid_metadata.items()
    assert not invalid_verdict.keys() & valid_metadata.keys()


def test_blocked_reviews_delay_no_other_route_and_are_refused_beyond_the_thread_limit(
    settings, run_api, monkeypatch
):
    release = threading.Event()
    published_ids = []

    def publish_when_released(_writer, _reviewer, post, _note):
        published_ids.append(post.id)
        release.wait()
        raise BrokerError("unreachable")

    monkeypatch.setattr(ReviewWriter, "retract_post_reviews", publish_when_released)
    monkeypatch.setattr(review_routes, "FEEDBACK_QUEUE_TIMEOUT_SECONDS", 0.1)
    review_count = 40  # More than the threads of asyncio's default executor.
    refused_count = review_count - review_routes.FEEDBACK_THREAD_COUNT

    with run_api(settings) as send_request, ThreadPoolExecutor(review_count) as pool:
        try:
            futures = [
                pool.submit(send_request, "/v1/feedback", {"id": index, "label": None})
                for index in range(review_count)
            ]
            wait_until(lambda: sum(future.done() for future in futures) == refused_count, "the refusals", 20)
            assert send_request("/v1/moderate", {"posts": [{"id": 1, "text": "hello"}]})[0] == 200
            assert send_request("/metrics")[0] == 200
        finally:
            release.set()
        assert {future.result()[0] for future in futures} == {503}

    assert len(published_ids) == review_routes.FEEDBACK_THREAD_COUNT


def test_operation_ids_and_the_queues_json_keys_are_stable(send_request):
    _, document = send_request("/openapi.json")

    operations = [operation for methods in document["paths"].values() for operation in methods.values()]
    assert {operation["operationId"] for operation in operations} >= {
        "moderate_v1_moderate_post",
        "find_verdict_v1_verdicts__id__get",
        "give_feedback_v1_feedback_post",
        "take_from_queue_v1_queue_post",
        "health_healthz_get",
        "metrics_metrics_get",
    }
    expected_keys = {
        "QueueRequest": ["seat", "view", "search", "story"],
        "QueueResponse": ["reviewer", "model", "hand"],
        "QueuePage": ["rows", "held", "waiting", "let_go"],
        "QueueRow": ["verdict", "variants", "posts", "score"],
    }
    schemas = document["components"]["schemas"]
    assert all(schemas[name]["properties"].keys() >= set(keys) for name, keys in expected_keys.items())


def test_a_score_token_cannot_review_and_the_token_determines_the_reviewer(api_settings, send_request):
    review = {"id": "named", "text": "one two three", "label": "non-rumor", "reviewer": "someone else"}

    for path in ("feedback", "queue", "queue/sync", "reviews", "reviews/undo", "reach"):
        assert send_request(f"/v1/{path}", review, SCORE_TOKEN)[0] == 403
    for path in ("verdicts/1", "reviews", "stories/1", "posts?claim=1"):
        assert send_request(f"/v1/{path}", None, SCORE_TOKEN)[0] == 403
    assert send_request("/v1/session", None, SCORE_TOKEN) == (200, {"user": "bot"})
    assert send_request("/v1/feedback", review, REVIEW_TOKEN)[0] == 200
    assert read_latest_feedback(api_settings)["named"].reviewer == "ann"


def test_the_queue_and_the_reviews_survive_a_restart_without_redis(
    settings, topic_client, run_api, process_pending_records
):
    reposts = [encode_post(f"at://{index}", f"RT @u{index}: {DAM_RUMOR}") for index in range(500)]
    topic_client.write_records([encode_post("other", HOSTAGE_RUMOR), *reposts], partition=0)
    topic_client.write_records([b"not a verdict"], topic=settings.flagged_topic)
    with open_message_producer(settings, [settings.feedback_topic]) as producer:
        producer.publish(settings.feedback_topic, [Message(b"key", b"not a feedback record")])
    process_pending_records(settings)

    with run_api(settings) as send_request:
        assert list(get_post_counts(send_request).values()) == [500, 1]
        assert send_request(f"/v1/verdicts/{quote('at://7')}")[1]["decision"] == "flagged"
        assert send_request("/v1/verdicts/unknown")[0] == 404
        send_request("/v1/feedback", {"id": "other", "text": HOSTAGE_RUMOR, "label": "non-rumor"})
        assert list(get_post_counts(send_request).values()) == [500]

    with run_api(settings.model_copy(update={"redis_url": None})) as send_request:
        assert list(get_post_counts(send_request).values()) == [500]
        _, response = send_request("/v1/moderate", {"posts": [{"id": "1", "text": HOSTAGE_RUMOR}]})
        [verdict] = response["verdicts"]
        assert verdict["decision"] == "passed"
        assert verdict["feedback"]["lesson"] == "other"


def test_serve_rejects_a_non_loopback_host_without_a_token(settings, run_lexgan):
    result = run_lexgan(settings.model_copy(update={"api_token": None}), "serve", "--host", "0.0.0.0")

    assert result.returncode == 2
    assert "LEXGAN_API_TOKEN" in result.stderr
