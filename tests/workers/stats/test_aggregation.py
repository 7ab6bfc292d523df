import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from lexgan.inference.verdict import ClaimMatch, Verdict
from lexgan_workers.formats.review_event import ReviewEvent
from lexgan_workers.settings import Settings
from lexgan_workers.stats import ledger as ledger_module
from lexgan_workers.stats.aggregation import compute_ledger_stats
from lexgan_workers.stats.audit import WEIGHT_HEADER
from lexgan_workers.stats.estimation import Estimate
from lexgan_workers.stats.ledger import VerdictLedger, format_story_key

SETTINGS = Settings()


@pytest.fixture
def ledger():
    return VerdictLedger(SETTINGS)


def add_post(ledger, post_id, story, age_seconds=1000, weight=None, **fields):
    """Add a flag of the classifier, or with `weight` a post of the audit sample."""
    defaults = {
        "story": format_story_key(story),
        "decision": "passed" if weight else "flagged",
        "reason": None if weight else "classifier",
        "model": "old",
        "rumor_score": 0.9,
    }
    verdict = Verdict(schema=1, id=post_id, anomaly_score=0, text="", tokens=(), **defaults | fields)
    record = SimpleNamespace(
        topic=SETTINGS.audit_topic if weight else SETTINGS.flagged_topic,
        timestamp=(time.time() - age_seconds) * 1000,
        headers=[(WEIGHT_HEADER, str(weight).encode())],
    )
    ledger.add_verdicts([(verdict, record)])


def create_review(story, action, age_seconds=900):
    created_at = datetime.fromtimestamp(time.time() - age_seconds, UTC)
    story_key = format_story_key(story)
    return ReviewEvent(
        schema=1, event_id="", action=action, id="", story=story_key, reviewer="", created_at=created_at
    )


def compute_stats(ledger, *reviews, is_queued=lambda story_key: True):
    return compute_ledger_stats(ledger.take_snapshot(), reviews, is_queued)


def test_empty_ledger_has_no_estimates(ledger):
    stats = compute_stats(ledger, create_review(1, "confirmed"))
    assert (stats.flags, stats.recall, stats.by_model, stats.claims) == (None, None, {}, [])
    assert stats.time_to_review.median_seconds is None


def test_flags_are_grouped_by_reason_model_and_claim_and_counted_once(ledger):
    claim = ClaimMatch("c1", "a claim", None, "false", 0.9, ())
    for post_id in "a", "b", "c", "c":
        add_post(ledger, post_id, 1)
    add_post(ledger, "d", 2)
    add_post(ledger, "e", 3, model="new")
    add_post(ledger, "f", 4, reason="claim", claim=claim)
    add_post(ledger, "g", 4, reason="claim", claim=claim, model="new")
    actions = {1: "confirmed", 2: "dismissed", 3: "dismissed", 4: "confirmed"}
    stats = compute_stats(ledger, *(create_review(*entry) for entry in actions.items()))
    assert stats.by_model["old"].precision == Estimate(0.75, 0.75, 0.75)
    assert stats.by_model["old"].story_precision == Estimate(0.5, 0.5, 0.5)
    assert stats.by_model["new"].precision == Estimate(0, 0, 0)
    assert {reason: flags.precision.estimate for reason, flags in stats.by_reason.items()} == {
        "claim": 1,
        "classifier": 0.6,
    }
    assert [(claim.id, claim.posts, claim.stories, claim.confirmed) for claim in stats.claims] == [
        ("c1", 2, 1, 1)
    ]
    assert stats.time_to_review.median_seconds == pytest.approx(100, abs=10)
    assert [bucket.reviews for bucket in stats.time_to_review.histogram] == [0, 4, 0, 0, 0, 0, 0]


def test_reposts_of_confirmed_stories_are_no_evidence_about_unreviewed_rewordings(ledger):
    for story in range(100):
        add_post(ledger, str(story), story, age_seconds=10, reason="review")
    reviews = [create_review(story, "confirmed") for story in range(0, 100, 2)]
    stats = compute_stats(ledger, *reviews, is_queued=lambda story_key: story_key != format_story_key(1))
    assert (stats.flags.precision.low, stats.flags.precision.high) == (0.5, 1)
    assert stats.flags.spot_checks[:2] == [format_story_key(3), format_story_key(5)]
    assert stats.time_to_review.reviews == 0


def test_sampled_rumor_counts_for_the_posts_that_it_represents(ledger):
    add_post(ledger, "flagged", 1)
    add_post(ledger, "missed", 2, weight=3)
    add_post(ledger, "ordinary", 3, weight=50)
    assert compute_stats(ledger, create_review(1, "confirmed")).recall.estimate is None
    stats = compute_stats(
        ledger, create_review(1, "confirmed"), create_review(2, "confirmed"), create_review(3, "dismissed")
    )
    assert stats.recall.low < stats.recall.estimate == 0.25 < stats.recall.high
    assert (stats.audit.posts, stats.audit.represented_posts) == (2, 53)


def test_invalid_and_expired_records_are_ignored(ledger):
    add_post(ledger, "expired", 1, age_seconds=25 * 3600, model="expired")
    for weight in "nan", "inf", "0.5", "text":
        add_post(ledger, weight, 2, weight=weight)
    add_post(ledger, "anomalous", 3, decision="anomalous")
    add_post(ledger, "valid", 4)
    stats = compute_stats(ledger)
    assert (stats.flags.posts, list(stats.by_model), stats.audit.posts) == (1, ["old"], 0)


def test_full_ledger_shortens_the_period_of_flags_and_sample_alike(ledger, monkeypatch):
    monkeypatch.setattr(ledger_module, "MAX_ROW_COUNT", 100)
    for weight in None, 10:  # A rebuild reads one topic after the other.
        for number in range(200):
            add_post(ledger, str(number), number, age_seconds=60 * (200 - number), weight=weight)
    stats = compute_stats(ledger)
    assert 45 <= stats.flags.posts <= 50
    assert stats.audit.posts == pytest.approx(stats.flags.posts, abs=1)
    assert time.time() - stats.since.timestamp() == pytest.approx(60 * stats.flags.posts, abs=90)
