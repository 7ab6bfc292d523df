"""The checks of the reviews themselves, against the scores of models that were not trained on them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import fisher_exact, mannwhitneyu

from lexgan.retraining.check_result import CheckResult

SIGNIFICANCE_LEVEL = 0.005
MIN_NEW_STORIES_PER_LABEL = 20  # to test the new reviews without the earlier ones
MAX_REVIEWER_RATE_RATIO = 10  # of the other reviewers' rate of a label to one reviewer's
MIN_BASELINE_FLAG_COUNT = 10  # of the other reviewers' new flags, to compare without their earlier ones


class ScoredReview(NamedTuple):
    """The review of a story that the live model was not trained on.

    Attributes:
        is_new: Whether the story was first reviewed after the live model was trained.
        is_flagged: Whether the live model flags the story.
        candidate_score: The candidate's rumor score, or None if the candidate was trained on the story.
    """

    reviewer: str
    is_rumor: bool
    is_new: bool
    is_flagged: bool
    live_score: float
    candidate_score: float | None


class _Outlier(NamedTuple):
    """Sorts by significance. Two opposed reviewers tie, and the one who contradicts the model sorts first."""

    p_value: float
    confirmation_rate: float
    finding: str


def check_labels(reviews: Sequence[ScoredReview]) -> CheckResult:
    """Fail unless one of the models ranks the rumors in `reviews` above the non-rumors.

    If there are enough new reviews, only they are tested: earlier correct labels would mask random ones.
    """
    new_reviews = [review for review in reviews if review.is_new]
    new_counts = Counter(review.is_rumor for review in new_reviews)
    if min(new_counts[True], new_counts[False]) >= MIN_NEW_STORIES_PER_LABEL:
        reviews = new_reviews
    p_value = min(
        _compute_p_value([(review.is_rumor, review.live_score) for review in reviews]),
        _compute_p_value([(review.is_rumor, review.candidate_score) for review in reviews]),
    )
    finding = (
        f"random ones would agree so well with a model not trained on them with p = {p_value:.2g}, "
        f"on {len(reviews):,} stories"
    )
    return CheckResult("labels", p_value < SIGNIFICANCE_LEVEL, finding)


def check_reviewers(reviews: Sequence[ScoredReview]) -> CheckResult:
    """Fail if one reviewer confirms, or dismisses, flags at a far lower rate than the others do.

    Earlier and new flags are compared separately, because the live model is more precise on the events
    that it was trained on.
    """
    earlier_flags = [review for review in reviews if review.is_flagged and not review.is_new]
    new_flags = [review for review in reviews if review.is_flagged and review.is_new]
    if outliers := [*_find_outliers(earlier_flags, []), *_find_outliers(new_flags, earlier_flags)]:
        return CheckResult("reviewers", False, min(outliers).finding)
    return CheckResult("reviewers", True, "none decides nearly every flag one way where the others don't")


def _compute_p_value(labels_and_scores: Sequence[tuple[bool, float | None]]) -> float:
    """Return the one-sided Mann-Whitney p-value for rumors having higher scores. None is skipped."""
    rumor_scores = [score for is_rumor, score in labels_and_scores if is_rumor and score is not None]
    other_scores = [score for is_rumor, score in labels_and_scores if not is_rumor and score is not None]
    if not (rumor_scores and other_scores):
        return 1.0
    return float(mannwhitneyu(rumor_scores, other_scores, alternative="greater").pvalue)


def _find_outliers(
    flags: Sequence[ScoredReview], earlier_flags: Sequence[ScoredReview]
) -> Iterator[_Outlier]:
    """Compare each reviewer's `flags` with the others', and with their `earlier_flags` if those are few."""
    for reviewer in {flag.reviewer for flag in flags}:
        baseline_flags = [flag for flag in flags if flag.reviewer != reviewer]
        if len(baseline_flags) < MIN_BASELINE_FLAG_COUNT:
            baseline_flags += [flag for flag in earlier_flags if flag.reviewer != reviewer]
        reviewer_counts = _count_labels([flag for flag in flags if flag.reviewer == reviewer])
        other_counts = _count_labels(baseline_flags)
        reviewer_total = reviewer_counts.sum()
        other_total = other_counts.sum()
        # The two rates are cross-multiplied, because `other_total` can be zero.
        is_rate_low = MAX_REVIEWER_RATE_RATIO * reviewer_counts * other_total < other_counts * reviewer_total
        # With sorted rows, two opposed reviewers get exactly the same p-value.
        table = sorted([reviewer_counts.tolist(), other_counts.tolist()])
        if is_rate_low.any() and (p_value := fisher_exact(table).pvalue) < SIGNIFICANCE_LEVEL:
            finding = (
                f"{reviewer} confirms {reviewer_counts[0]:,} of {reviewer_total:,} flags, "
                f"and the others {other_counts[0]:,} of {other_total:,}"
            )
            yield _Outlier(p_value, reviewer_counts[0] / reviewer_total, finding)


def _count_labels(flags: Sequence[ScoredReview]) -> np.ndarray:
    """Return the numbers of confirmations and of dismissals."""
    confirmation_count = sum(flag.is_rumor for flag in flags)
    return np.array([confirmation_count, len(flags) - confirmation_count])
