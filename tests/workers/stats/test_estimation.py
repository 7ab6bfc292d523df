import numpy as np
import pytest
from scipy.stats import binomtest

from lexgan_workers.stats.estimation import (
    Estimate,
    Stories,
    estimate_precision,
    estimate_recall,
    estimate_rumor_total,
)

RUN_COUNT = 40
MIN_COVERED_COUNT = 36


def generate_stories(rng, story_count, base_logit):
    """Return post counts with a heavy tail, scores, and labels that depend on both."""
    post_counts = np.minimum(rng.zipf(2.2, story_count), 2000)
    scores = rng.uniform(0.5, 1, story_count)
    is_rumor = rng.logistic(size=story_count) < base_logit + 6 * scores + 0.5 * np.log(post_counts)
    return post_counts, scores, is_rumor


def review_stories(post_counts, priorities, is_rumor, reviewed_indices, sample_weight=1.0):
    is_reviewed = np.isin(np.arange(len(post_counts)), reviewed_indices)
    stories = Stories(
        post_counts, post_counts * sample_weight, priorities, is_reviewed, is_rumor & is_reviewed
    )
    return estimate_rumor_total(stories)


def choose_by_size(rng, post_counts, count):
    return np.argsort(rng.random(len(post_counts)) / post_counts)[:count]


@pytest.mark.parametrize(
    ("top_count", "random_count", "max_mean_width"), [(300, 0, 0.35), (0, 300, 0.15), (200, 200, 0.15)]
)
def test_precision_interval_covers_for_any_review_order(top_count, random_count, max_mean_width):
    covered_count, widths = 0, []
    for seed in range(RUN_COUNT):
        rng = np.random.default_rng(seed)
        post_counts, scores, is_rumor = generate_stories(rng, 1000, -4.5)
        priorities = scores * (1 + np.log(post_counts))
        indices = [*np.argsort(-priorities)[:top_count], *choose_by_size(rng, post_counts, random_count)]
        rumor_total = review_stories(post_counts, priorities, is_rumor, indices)
        precision = estimate_precision(rumor_total, post_counts.sum())
        covered_count += precision.low <= np.average(is_rumor, weights=post_counts) <= precision.high
        widths.append(precision.high - precision.low)
    assert covered_count >= MIN_COVERED_COUNT
    assert np.mean(widths) < max_mean_width


@pytest.mark.parametrize(("sample_rate", "review_count"), [(0.01, 10_000), (0.05, 400)])
def test_recall_interval_covers_with_a_whole_or_partly_reviewed_sample(sample_rate, review_count):
    covered_count, widths = 0, []
    for seed in range(RUN_COUNT):
        rng = np.random.default_rng(seed)
        post_counts, scores, is_rumor = generate_stories(rng, 10_000, -8)
        sampled_counts = rng.binomial(post_counts, sample_rate)
        is_sampled = sampled_counts > 0
        sampled_counts = sampled_counts[is_sampled]
        indices = choose_by_size(rng, sampled_counts, review_count)
        missed = review_stories(
            sampled_counts, scores[is_sampled], is_rumor[is_sampled], indices, 1 / sample_rate
        )
        found = review_stories(np.array([3000]), np.ones(1), np.ones(1, bool), [0])
        recall = estimate_recall(found, missed, 1 / sample_rate)
        covered_count += recall.low <= 3000 / (3000 + post_counts[is_rumor].sum()) <= recall.high
        widths.append(recall.high - recall.low)
    assert covered_count >= MIN_COVERED_COUNT
    assert np.mean(widths) < 0.25


def test_few_random_reviews_of_many_stories_give_the_clopper_pearson_interval():
    indices = np.arange(0, 100_000, 1000)
    is_rumor = np.isin(np.arange(100_000), indices[:30])
    rumor_total = review_stories(np.ones(100_000, int), np.ones(100_000), is_rumor, indices)
    precision = estimate_precision(rumor_total, 100_000)
    assert precision.estimate == 0.3
    assert (precision.low, precision.high) == pytest.approx(binomtest(30, 100).proportion_ci(), abs=0.01)


@pytest.mark.parametrize(
    ("reviewed_indices", "expected"),
    [([], Estimate(None, 0, 1)), ([2, 3], Estimate(1, 0.5, 1)), ([0, 1, 2, 3], Estimate(0.75, 0.75, 0.75))],
)
def test_stories_below_every_review_may_have_either_label(reviewed_indices, expected):
    is_rumor = np.array([False, True, True, True])
    rumor_total = review_stories(np.ones(4, int), np.arange(4.0), is_rumor, reviewed_indices)
    assert estimate_precision(rumor_total, 4) == expected
