"""Joining the ledger's rows with the reviews, to compute precision, recall, review times and claim counts."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

import numpy as np

from lexgan.array_types import BoolArray, Float64Array, Int64Array
from lexgan_workers.formats.review_event import ReviewEvent
from lexgan_workers.stats.estimation import (
    RumorTotal,
    Stories,
    estimate_precision,
    estimate_recall,
    estimate_rumor_total,
)
from lexgan_workers.stats.ledger import (
    AUDIT_REASON,
    Category,
    LedgerSnapshot,
    Rows,
    format_story_key,
    parse_story_key,
)
from lexgan_workers.stats.report import (
    Audit,
    LedgerStats,
    MatchedClaim,
    Precision,
    ReviewTimeBucket,
    ReviewTimes,
)

LISTED_CLAIM_COUNT = 10
SPOT_CHECK_COUNT = 20
MAX_SPOT_CHECK_LOOKUPS = 200
REVIEW_TIME_BOUNDS_SECONDS = (60, 300, 900, 3600, 4 * 3600, 12 * 3600)


class _ReviewedRows(NamedTuple):
    """Rows sorted by story, with each row's review. `reviewed_at` is infinite for an unreviewed story."""

    rows: Rows
    reviewed_at: Float64Array
    is_rumor: BoolArray

    def select(self, mask: BoolArray) -> _ReviewedRows:
        return _ReviewedRows(self.rows[mask], self.reviewed_at[mask], self.is_rumor[mask])

    def find_story_starts(self) -> Int64Array:
        """Return the index of each story's first row."""
        stories = self.rows["story"]
        return np.flatnonzero(np.concatenate([[True], stories[1:] != stories[:-1]])[: len(stories)])

    def count_stories(self) -> tuple[int, int, int]:
        """Return the numbers of confirmed, dismissed and unreviewed stories."""
        starts = self.find_story_starts()
        confirmed_count = int(self.is_rumor[starts].sum())
        unreviewed_count = int(np.isinf(self.reviewed_at[starts]).sum())
        return confirmed_count, len(starts) - confirmed_count - unreviewed_count, unreviewed_count


class _Population:
    """A set of rows, as the input of the estimators.

    A post that follows its story's review counts with that label, but is not in `stories`: such a review
    says nothing about unreviewed stories, and only confirmed stories are flagged again.
    """

    def __init__(self, reviewed_rows: _ReviewedRows) -> None:
        self.reviewed_rows = reviewed_rows
        is_after_review = reviewed_rows.rows["published_at"] > reviewed_rows.reviewed_at
        known_rumor_weights = reviewed_rows.rows["weight"][is_after_review & reviewed_rows.is_rumor]
        queued = reviewed_rows.select(~is_after_review)
        starts = queued.find_story_starts()
        post_counts = np.diff(starts, append=len(queued.rows))
        self.story_keys = queued.rows["story"][starts]
        self.stories = Stories(
            post_counts,
            weights=np.add.reduceat(queued.rows["weight"].astype(np.float64), starts),
            priorities=np.maximum.reduceat(queued.rows["score"], starts) * (1 + np.log(post_counts)),
            is_reviewed=np.isfinite(queued.reviewed_at[starts]),
            is_rumor=queued.is_rumor[starts],
        )
        review_seconds = queued.reviewed_at[starts] - np.minimum.reduceat(queued.rows["published_at"], starts)
        self.review_seconds = review_seconds[self.stories.is_reviewed]
        self.rumor_posts = estimate_rumor_total(
            self.stories, float(known_rumor_weights.sum(dtype=np.float64))
        )

    def estimate_rumor_stories(self) -> RumorTotal:
        confirmed_count, _, _ = self.reviewed_rows.count_stories()
        unweighted_stories = self.stories._replace(weights=np.ones(len(self.story_keys)))
        return estimate_rumor_total(unweighted_stories, confirmed_count - int(self.stories.is_rumor.sum()))


def compute_ledger_stats(
    snapshot: LedgerSnapshot, reviews: Iterable[ReviewEvent], is_queued: Callable[[str], bool]
) -> LedgerStats:
    """Return the statistics of `snapshot`, given each story's current review in `reviews`.

    `is_queued` tells whether the story with a key can still be opened for review.
    """
    reviewed_rows = _join_reviews(snapshot.rows, reviews)

    def select_population(predicate: Callable[[Category], bool]) -> _Population:
        is_selected = np.array(list(map(predicate, snapshot.categories)), np.bool_)
        return _Population(reviewed_rows.select(is_selected[reviewed_rows.rows["category"]]))

    def summarize_reason(reason: str) -> Precision:
        return _summarize_flags(select_population(lambda category: category.reason == reason), is_queued)

    def summarize_model(model: str) -> Precision:
        population = select_population(lambda category: category == Category("classifier", model, None))
        return _summarize_flags(population, is_queued)

    categories = [snapshot.categories[index] for index in np.unique(snapshot.rows["category"])]
    reasons = sorted({category.reason for category in categories} - {AUDIT_REASON})
    models = [category.model for category in categories if category.reason == "classifier"]
    flags = select_population(lambda category: category.reason != AUDIT_REASON)
    sample = select_population(lambda category: category.reason == AUDIT_REASON)
    sample_weights = sample.reviewed_rows.rows["weight"].astype(np.float64)
    recall = None
    if len(sample_weights):
        mean_weight = float(np.average(sample_weights, weights=sample_weights))
        recall = estimate_recall(flags.rumor_posts, sample.rumor_posts, mean_weight)
    return LedgerStats(
        since=datetime.fromtimestamp(snapshot.since, UTC),
        flags=_summarize_flags(flags, is_queued) if reasons else None,
        by_reason={reason: summarize_reason(reason) for reason in reasons},
        by_model={model: summarize_model(model) for model in models},
        recall=recall,
        audit=Audit(len(sample_weights), round(sample_weights.sum()), *sample.reviewed_rows.count_stories()),
        time_to_review=_summarize_review_times(flags.review_seconds),
        claims=_rank_claims(reviewed_rows, snapshot.categories),
    )


def _join_reviews(rows: Rows, reviews: Iterable[ReviewEvent]) -> _ReviewedRows:
    rows = rows[np.argsort(rows["story"])]
    # The last entry is the value for unreviewed stories, and keeps every search result in range.
    entries = [(np.iinfo(np.uint64).max, np.inf, False)]
    for review in reviews:
        with suppress(ValueError):  # Another producer's event may have any key.
            story = parse_story_key(review.story)
            entries.append((story, review.created_at.timestamp(), review.action == "confirmed"))
    table = np.array(entries, [("story", np.uint64), ("at", np.float64), ("is_rumor", np.bool_)])
    table = table[np.argsort(table["story"])]
    indices = np.searchsorted(table["story"], rows["story"])
    indices[table["story"][indices] != rows["story"]] = -1
    return _ReviewedRows(rows, table["at"][indices], table["is_rumor"][indices])


def _summarize_flags(population: _Population, is_queued: Callable[[str], bool]) -> Precision:
    post_count = len(population.reviewed_rows.rows)
    story_counts = population.reviewed_rows.count_stories()
    return Precision(
        post_count,
        *story_counts,
        precision=estimate_precision(population.rumor_posts, post_count),
        story_precision=estimate_precision(population.estimate_rumor_stories(), sum(story_counts)),
        spot_checks=_choose_spot_checks(population, is_queued),
    )


def _choose_spot_checks(population: _Population, is_queued: Callable[[str], bool]) -> list[str]:
    """Choose unreviewed stories by their keys, which are hashes, in proportion to their post counts."""
    is_unreviewed = ~population.stories.is_reviewed
    story_keys = population.story_keys[is_unreviewed]
    order = np.argsort(story_keys / population.stories.post_counts[is_unreviewed])
    candidates = story_keys[order[:MAX_SPOT_CHECK_LOOKUPS]].tolist()
    return list(islice(filter(is_queued, map(format_story_key, candidates)), SPOT_CHECK_COUNT))


def _summarize_review_times(review_seconds: Float64Array) -> ReviewTimes:
    bucket_indices = np.searchsorted(REVIEW_TIME_BOUNDS_SECONDS, review_seconds)
    bucket_counts = np.bincount(bucket_indices, minlength=len(REVIEW_TIME_BOUNDS_SECONDS) + 1).tolist()
    histogram = list(map(ReviewTimeBucket, [*REVIEW_TIME_BOUNDS_SECONDS, None], bucket_counts, strict=True))
    if not len(review_seconds):
        return ReviewTimes(0, None, None, histogram)
    median_seconds, p90_seconds = np.quantile(review_seconds, [0.5, 0.9]).round(1).tolist()
    return ReviewTimes(len(review_seconds), median_seconds, p90_seconds, histogram)


def _rank_claims(reviewed_rows: _ReviewedRows, categories: list[Category]) -> list[MatchedClaim]:
    """Return the claims with the most posts. A claim has a category for each reason, model and revision."""
    row_categories = reviewed_rows.rows["category"]
    post_counts = np.bincount(row_categories, minlength=len(categories))
    indices_by_claim_id = defaultdict(list)
    claims_by_id = {}
    for index, category in enumerate(categories):
        if category.claim and post_counts[index]:
            indices_by_claim_id[category.claim.id].append(index)
            claims_by_id[category.claim.id] = category.claim
    top_claim_ids = heapq.nlargest(
        LISTED_CLAIM_COUNT,
        claims_by_id,
        key=lambda claim_id: post_counts[indices_by_claim_id[claim_id]].sum(),
    )
    matched_claims = []
    for claim_id in top_claim_ids:
        claim_rows = reviewed_rows.select(np.isin(row_categories, indices_by_claim_id[claim_id]))
        confirmed_count, dismissed_count, unreviewed_count = claim_rows.count_stories()
        claim = claims_by_id[claim_id]
        matched_claims.append(
            MatchedClaim(
                claim.id,
                claim.text,
                claim.url,
                claim.rating,
                posts=len(claim_rows.rows),
                stories=confirmed_count + dismissed_count + unreviewed_count,
                confirmed=confirmed_count,
                dismissed=dismissed_count,
            )
        )
    return matched_claims
