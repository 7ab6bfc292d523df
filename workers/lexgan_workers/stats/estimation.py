"""Estimates of precision and recall, with 95% intervals, from stories of which only some are reviewed.

Moderators review large, high-scoring stories first, so the reviewed stories are no random sample. They are
stratified by size and by the fraction that was reviewed at each priority, and represent only the unreviewed
stories of their stratum. A stratum without reviews counts as all non-rumors in the lower bound, and as all
rumors in the upper bound.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from lexgan.array_types import BoolArray, Float64Array, Int64Array

# The smallest post count of each size class after the first.
SIZE_CLASS_BOUNDS = (2, 4, 16, 64, 256, 1024)
TAIL_PROBABILITY = 0.025
DRAW_COUNT = 4000
DECIMALS = 4


class Estimate(Struct, frozen=True):
    """A fraction and its 95% interval. `estimate` is null until there is a review to compute it from."""

    estimate: float | None
    low: float
    high: float


class Stories(NamedTuple):
    """Arrays of shape `(story_count,)`.

    Attributes:
        weights: The number of posts that the story represents, which exceeds `post_counts` in a sample.
        priorities: The rank by which moderators may have chosen the story. Higher is earlier.
        is_rumor: False if the story is unreviewed.
    """

    post_counts: Int64Array
    weights: Float64Array
    priorities: Float64Array
    is_reviewed: BoolArray
    is_rumor: BoolArray


class RumorTotal(NamedTuple):
    """An estimate of the weight of the rumors, and `DRAW_COUNT` draws of its lower and upper bound."""

    estimate: float | None
    low_draws: Float64Array
    high_draws: Float64Array


def estimate_rumor_total(stories: Stories, known_rumor_weight: float = 0.0) -> RumorTotal:
    """Estimate the weight of the rumors among `stories`, plus `known_rumor_weight`.

    The rumor fraction of the unreviewed stories is drawn by a weighted Bayesian bootstrap of the reviews.
    Each bound gets one adverse pseudo-review of the largest weight, as in Fay and Feuer's interval, so with
    one stratum these are the Clopper-Pearson bounds. Each stratum's rumors are then drawn binomially.
    """
    rng = np.random.default_rng(0)
    reviewed_weight = known_rumor_weight + float(stories.weights[stories.is_rumor].sum())
    strata = np.array(list(_summarize_strata(stories))).reshape(-1, 4)
    has_reviews = strata[:, 0] > 0
    unrepresented_weight = float(strata[~has_reviews, 2].sum())
    review_counts, rumor_counts, unreviewed_weights, effective_counts = strata[has_reviews].T

    low_draws = np.full(DRAW_COUNT, reviewed_weight)
    high_draws = low_draws + unrepresented_weight
    if has_reviews.any():
        review_weights = unreviewed_weights / review_counts
        shape = (DRAW_COUNT, len(review_weights))
        rumor_mass = rng.standard_gamma(rumor_counts, shape) @ review_weights
        other_mass = rng.standard_gamma(review_counts - rumor_counts, shape) @ review_weights
        pseudo_mass = rng.standard_exponential(DRAW_COUNT) * review_weights.max()
        total_mass = rumor_mass + other_mass + pseudo_mass
        for draws, mass in (low_draws, rumor_mass), (high_draws, rumor_mass + pseudo_mass):
            fractions = np.minimum(mass / total_mass, 1)[:, None]
            counts = rng.binomial(effective_counts.astype(np.int64), fractions)
            draws += counts @ (unreviewed_weights / effective_counts)

    if stories.is_reviewed.any():
        represented_weight = float(unreviewed_weights @ (rumor_counts / review_counts))
        reviewed_fraction = float(stories.is_rumor.sum() / stories.is_reviewed.sum())
        estimate = reviewed_weight + represented_weight + unrepresented_weight * reviewed_fraction
        return RumorTotal(estimate, low_draws, high_draws)
    return RumorTotal(None if unrepresented_weight else reviewed_weight, low_draws, high_draws)


def estimate_precision(flagged_rumors: RumorTotal, flagged_count: float) -> Estimate:
    estimate = None if flagged_rumors.estimate is None else flagged_rumors.estimate / flagged_count
    return _create_estimate(
        estimate, flagged_rumors.low_draws / flagged_count, flagged_rumors.high_draws / flagged_count
    )


def estimate_recall(flagged_rumors: RumorTotal, sampled_rumors: RumorTotal, sample_weight: float) -> Estimate:
    """Return the flagged fraction of all rumor posts.

    `sampled_rumors` is the weighted total in the audit sample, in which a post represents `sample_weight`
    posts. The rumors outside the sample are drawn from the bounds of a Poisson mean.
    """
    rng = np.random.default_rng(1)

    def draw_missed_counts(sampled_draws: Float64Array, pseudo_count: int) -> Float64Array:
        sampled_counts = sampled_draws / sample_weight
        unsampled_means = rng.standard_gamma(sampled_counts + pseudo_count) * (sample_weight - 1)
        missed_counts: Float64Array = rng.permutation(sampled_counts + rng.poisson(unsampled_means))
        return missed_counts

    low_totals = flagged_rumors.low_draws + draw_missed_counts(sampled_rumors.high_draws, 1)
    high_totals = flagged_rumors.high_draws + draw_missed_counts(sampled_rumors.low_draws, 0)
    low_draws = np.divide(flagged_rumors.low_draws, low_totals, np.zeros(DRAW_COUNT), where=low_totals > 0)
    high_draws = np.divide(flagged_rumors.high_draws, high_totals, np.ones(DRAW_COUNT), where=high_totals > 0)
    found, missed = flagged_rumors.estimate, sampled_rumors.estimate
    estimate = (
        found / (found + missed) if found is not None and missed is not None and found + missed else None
    )
    return _create_estimate(estimate, low_draws, high_draws)


def _create_estimate(estimate: float | None, low_draws: Float64Array, high_draws: Float64Array) -> Estimate:
    """Round the bounds outwards, so that they contain the estimate and an exactly known fraction."""
    estimates = [] if estimate is None else [estimate]
    low = min([np.quantile(low_draws, TAIL_PROBABILITY), *estimates])
    high = max([np.quantile(high_draws, 1 - TAIL_PROBABILITY), *estimates])
    scale = 10**DECIMALS
    return Estimate(
        None if estimate is None else round(estimate, DECIMALS),
        float(np.floor(low * scale) / scale),
        min(float(np.ceil(high * scale) / scale), 1.0),
    )


def _summarize_strata(stories: Stories) -> Iterator[tuple[int, int, float, int]]:
    """Yield four values for each stratum that has unreviewed stories.

    They are its reviews, its reviewed rumors, and the weight and Kish's effective number of its unreviewed
    stories.
    """
    size_classes = np.digitize(stories.post_counts, SIZE_CLASS_BOUNDS)
    order = np.argsort(stories.priorities, kind="stable")
    for size_class in np.unique(size_classes):
        class_indices = order[size_classes[order] == size_class]
        for start, end in pairwise(_find_stratum_bounds(stories.is_reviewed[class_indices])):
            indices = class_indices[start:end]
            unreviewed_weights = stories.weights[indices[~stories.is_reviewed[indices]]]
            if len(unreviewed_weights):
                total_weight = float(unreviewed_weights.sum())
                effective_count = round(total_weight**2 / float(np.square(unreviewed_weights).sum()))
                review_count = len(indices) - len(unreviewed_weights)
                yield review_count, int(stories.is_rumor[indices].sum()), total_weight, effective_count


def _find_stratum_bounds(is_reviewed: BoolArray) -> list[int]:
    """Return the bounds of the blocks in the isotonic regression of `is_reviewed`, sorted by priority.

    Reviews in strict priority order give an unreviewed block and a reviewed one. Random reviews give a few
    blocks with similar reviewed fractions. The method is pool adjacent violators, on runs of equal values.
    """
    run_ends = [*(np.flatnonzero(np.diff(is_reviewed)) + 1).tolist(), len(is_reviewed)]
    review_totals = np.cumsum(is_reviewed)[np.array(run_ends) - 1].tolist()
    bounds, totals = [0], [0]
    for end, total in zip(run_ends, review_totals, strict=True):
        while len(bounds) > 1:
            previous_fraction = (totals[-1] - totals[-2]) / (bounds[-1] - bounds[-2])
            if previous_fraction < (total - totals[-1]) / (end - bounds[-1]):
                break
            del bounds[-1], totals[-1]
        bounds.append(end)
        totals.append(total)
    return bounds
