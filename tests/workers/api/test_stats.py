"""Streams one feed through two replicas, and checks its statistics over HTTP and from the command."""

import json
from types import SimpleNamespace
from uuid import uuid4

import msgspec
import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydantic import SecretStr

from benchmarks.harness.services import wait_until
from benchmarks.harness.topic_client import TopicClient
from lexgan import Claim
from lexgan.feeds.post import Deletion
from lexgan_workers.commands.claims import publish_claims
from lexgan_workers.commands.forget import forget_posts
from lexgan_workers.commands.stats import print_stats
from lexgan_workers.feedback.reader import read_latest_feedback
from lexgan_workers.stats.audit import select_sample_indices
from lexgan_workers.stats.report import StatsReport

AUDIT_SAMPLE_RATE = 0.25
CLAIM = Claim("garlic", "Garlic tea cures diabetes in three days", url="https://example.org/garlic")
MARKUP_PREFIX = "[/b] \x1b[2J "
METRICS_TOKEN = "for-metrics"
TRUSTED_ACCOUNT = {"platform": "x", "author": "Newsroom", "author_id": "42"}


def get_stats(request_api):
    status, stats = request_api("/v1/stats")
    assert status in (200, 503), stats
    return stats if status == 200 else None


def review_stories(request_api, story_keys, label):
    body = {"request_id": uuid4().hex, "stories": story_keys, "label": label}
    status, response = request_api("/v1/reviews", body)
    assert (status, response.get("skipped")) == (200, [])


def create_unsampled_ids(prefix, id_count):
    post_ids = [f"{prefix}-{number}" for number in range(10 * id_count)]
    return [post_id for post_id in post_ids if not select_sample_indices([post_id], AUDIT_SAMPLE_RATE)][
        :id_count
    ]


@pytest.fixture(scope="module")
def stack(services, moderator, texts, run_stream, run_api, process_pending_records):
    """Yield the API after each of two replicas has processed a part of the feed."""
    settings = services.create_settings(
        audit_sample_rate=AUDIT_SAMPLE_RATE, trusted_authors=("x:42",), metrics_token=SecretStr(METRICS_TOKEN)
    )
    verdicts = moderator.moderate([MARKUP_PREFIX + text for text in texts])
    flagged_texts = [verdict.text for verdict in verdicts if verdict.decision == "flagged"][:4]
    viral_text, deleted_text, *passed_texts = [
        verdict.text for verdict in verdicts if verdict.decision == "passed"
    ][:42]
    assert (len(flagged_texts), len(passed_texts)) == (4, 40)
    # These two stories are not in the audit sample, so their text has to be read from the input topic.
    viral_posts = [{"id": post_id, "text": viral_text} for post_id in create_unsampled_ids("viral", 30)]
    deleted_ids = create_unsampled_ids("deleted", 5)
    other_posts = [
        *({"id": post_id, "text": deleted_text} for post_id in deleted_ids),
        *({"id": f"passed-{number}", "text": text} for number, text in enumerate(passed_texts)),
        *({"id": f"flagged-{number}", "text": text} for number, text in enumerate(flagged_texts[1:])),
        {"id": "trusted", "text": flagged_texts[0], **TRUSTED_ACCOUNT},
        {"id": "impostor", "text": flagged_texts[0], **TRUSTED_ACCOUNT, "author_id": "666"},
        {"id": "claim", "text": CLAIM.text, **TRUSTED_ACCOUNT},
    ]
    publish_claims(settings, [CLAIM])
    forget_posts(settings, list(map(Deletion, deleted_ids)))
    topic_client = TopicClient(settings)
    # A shadow deployment's sample and counts, on the same two topics, must not change any figure.
    shadow_settings = services.create_settings(
        audit_topic=settings.audit_topic, spread_topic=settings.spread_topic, audit_sample_rate=1
    )
    TopicClient(shadow_settings).write_records(json.dumps(post).encode() for post in viral_posts)
    assert process_pending_records(shadow_settings)["audited"] == len(viral_posts)
    with run_api(settings) as request_api:
        for posts in viral_posts[:15], viral_posts[15:] + other_posts:
            topic_client.write_records(json.dumps(post).encode() for post in posts)
            with run_stream(settings) as processor:
                topic_client.wait_until_committed()
        verdicts_by_id = {verdict.id: verdict for verdict in topic_client.read_verdicts()}
        passed_ids = [post_id for post_id, verdict in verdicts_by_id.items() if verdict.decision == "passed"]
        sampled_ids = {passed_ids[index] for index in select_sample_indices(passed_ids, AUDIT_SAMPLE_RATE)}

        def has_all_posts():
            stats = get_stats(request_api)
            return (
                stats
                and (stats["flags"] or {}).get("posts") == 5
                and stats["audit"]["posts"] == len(sampled_ids)
                and [story["posts"] for story in stats["spreading"]] == [30, 5, 2]
            )

        wait_until(has_all_posts, "the statistics of the whole feed")
        yield SimpleNamespace(
            settings=settings,
            request_api=request_api,
            verdicts_by_id=verdicts_by_id,
            sampled_ids=sampled_ids,
            viral_text=viral_text,
            counts=processor.stats.get_status().counts,
        )


def test_only_a_claim_flags_a_trusted_author(stack):
    verdicts = [stack.verdicts_by_id[post_id] for post_id in ("trusted", "impostor", "claim")]
    assert [(verdict.decision, verdict.reason, verdict.trusted) for verdict in verdicts] == [
        ("passed", None, True),
        ("flagged", "classifier", False),
        ("flagged", "claim", False),
    ]
    assert stack.counts["trusted"] == 1
    post = {"id": "1", "text": verdicts[0].text, **TRUSTED_ACCOUNT}
    assert stack.request_api("/v1/moderate", {"posts": [post]})[1]["verdicts"][0]["trusted"]


def test_spreading_story_is_summed_over_replicas_and_hides_deleted_text(stack):
    viral_story, deleted_story, _ = get_stats(stack.request_api)["spreading"]
    assert (viral_story["text"], viral_story["decision"]) == (stack.viral_text, "passed")
    assert (deleted_story["posts"], deleted_story["id"], deleted_story["text"]) == (5, None, None)
    assert stack.request_api("/v1/stats", token=METRICS_TOKEN)[0] == 403
    assert stack.request_api(f"/v1/stories/{viral_story['story']}")[1]["posts"][0]["text"] == stack.viral_text
    review_stories(stack.request_api, [viral_story["story"]], "non-rumor")
    assert get_stats(stack.request_api)["spreading"][0]["review"] == "dismissed"


def test_reviews_of_flags_and_sample_give_the_same_figures_everywhere(stack, run_lexgan, capsys):
    request_api = stack.request_api
    audit_rows = request_api("/v1/queue", {"view": "audit"})[1]["hand"]["rows"]
    sampled_verdicts = [stack.verdicts_by_id[post_id] for post_id in stack.sampled_ids]
    assert {row["verdict"]["story"] for row in audit_rows} == {verdict.story for verdict in sampled_verdicts}
    missed_verdict = next(verdict for verdict in sampled_verdicts if verdict.id.startswith("passed"))
    flagged_keys = get_stats(request_api)["flags"]["spot_checks"]
    dismissed_key = stack.verdicts_by_id["flagged-0"].story
    rumor_keys = {*flagged_keys, missed_verdict.story} - {dismissed_key}
    review_stories(request_api, list(rumor_keys), "rumor")
    other_keys = {dismissed_key, *(row["verdict"]["story"] for row in audit_rows)} - rumor_keys
    review_stories(request_api, list(other_keys), "non-rumor")

    stats = wait_until(
        lambda: (stats := get_stats(request_api))["flags"]["dismissed"] and stats, "the reviews to be counted"
    )
    assert stats["flags"]["precision"] == {"estimate": 0.8, "low": 0.8, "high": 0.8}
    assert stats["by_reason"]["classifier"]["precision"]["estimate"] == 0.75
    assert stats["recall"]["low"] < stats["recall"]["estimate"] == 0.5 < stats["recall"]["high"]
    assert (stats["backlog"]["flagged"]["stories"], stats["time_to_review"]["reviews"]) == (0, 5)
    assert [(claim["id"], claim["posts"], claim["confirmed"]) for claim in stats["claims"]] == [
        ("garlic", 1, 1)
    ]
    training_examples = {
        (record.text, record.label) for record in read_latest_feedback(stack.settings).values()
    }
    assert (missed_verdict.text, "rumor") in training_examples

    families = text_string_to_metric_families(request_api("/metrics", token=METRICS_TOKEN)[1])
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }
    assert samples["lexgan_precision", "", ""] == 0.8
    assert samples["lexgan_recall_low",] == stats["recall"]["low"]
    assert samples["lexgan_claim_posts", "garlic"] == 1
    assert ("lexgan_spreading_posts_per_minute", stats["spreading"][0]["story"]) in samples

    command_stats = json.loads(run_lexgan(stack.settings, "stats", "--json").stdout)
    for key in "flags", "by_reason", "by_model", "recall", "audit", "time_to_review", "claims", "backlog":
        assert command_stats[key] == stats[key]
    print_stats(msgspec.convert(command_stats, StatsReport))
    output = capsys.readouterr().out
    assert "80.0%" in output
    assert stats["spreading"][0]["story"] in output
    assert "\x1b" not in output


def test_deletion_removes_a_sampled_post_but_not_its_count(stack):
    post_id = next(post_id for post_id in stack.sampled_ids if post_id.startswith("passed"))
    story_path = f"/v1/stories/{stack.verdicts_by_id[post_id].story}"
    assert stack.request_api(story_path)[1]["posts"]
    forget_posts(stack.settings, [Deletion(post_id)])
    wait_until(lambda: not stack.request_api(story_path)[1].get("posts"), "the post to be deleted")
    assert get_stats(stack.request_api)["audit"]["posts"] == len(stack.sampled_ids)
