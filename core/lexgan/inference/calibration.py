"""Calibration of a model's thresholds to a feed and to the fraction of it that moderators can review."""

import dataclasses
from collections.abc import Sequence
from math import ceil

import msgspec
import numpy as np

from lexgan.array_types import Float64Array
from lexgan.errors import LexganError
from lexgan.inference.rounding import SCORE_DECIMALS
from lexgan.inference.scoring import compute_raw_scores
from lexgan.model.artifact import Model
from lexgan.model.thresholds import Thresholds

MAX_ANOMALOUS_RATE = 0.01
MIN_ANOMALY_THRESHOLD = 0.5  # Otherwise, a sample without anomalies would make news posts anomalous.
MIN_SAMPLE_SIZE = 100
MIN_FLAGGED_COUNT = 5  # The review share must correspond to at least this many posts of the sample.


def calibrate_thresholds(model: Model, sample_texts: Sequence[str], review_share: float) -> Model:
    """Return `model` with thresholds that flag at most the fraction `review_share` of `sample_texts`.

    `review_share` must be strictly between 0 and 1.

    Raises:
        LexganError: There are fewer than `get_min_sample_size(review_share)` texts.
    """
    min_sample_size = get_min_sample_size(review_share)
    if len(sample_texts) < min_sample_size:
        raise LexganError(
            f"a review share of {review_share} needs {min_sample_size:,} posts,"
            f" and the sample has {len(sample_texts):,}"
        )
    rumor_scores, anomaly_scores = compute_raw_scores(model, sample_texts)
    anomaly_threshold = max(_find_threshold(anomaly_scores, MAX_ANOMALOUS_RATE), MIN_ANOMALY_THRESHOLD)
    # An anomalous post is never flagged, so it does not count towards `review_share`.
    eligible_scores = np.where(anomaly_scores > anomaly_threshold, 0, rumor_scores)
    thresholds = Thresholds(_find_threshold(eligible_scores, review_share), anomaly_threshold, review_share)
    thresholds = _measure_expected_rates(thresholds, rumor_scores, anomaly_scores)
    return dataclasses.replace(model, thresholds=thresholds)


def get_min_sample_size(review_share: float) -> int:
    """Return the number of posts that calibration to `review_share` requires."""
    return max(ceil(MIN_FLAGGED_COUNT / review_share), MIN_SAMPLE_SIZE)


def update_expected_rates(model: Model, sample_texts: Sequence[str]) -> Model:
    """Return `model` with the same thresholds, and with its expected rates measured on `sample_texts`."""
    rumor_scores, anomaly_scores = compute_raw_scores(model, sample_texts)
    thresholds = _measure_expected_rates(model.thresholds, rumor_scores, anomaly_scores)
    return dataclasses.replace(model, thresholds=thresholds)


def _measure_expected_rates(
    thresholds: Thresholds, rumor_scores: Float64Array, anomaly_scores: Float64Array
) -> Thresholds:
    """Return `thresholds` with the flagged rate and the anomalous rate that they give on these scores."""
    decision_masks = thresholds.decide_batch(rumor_scores, anomaly_scores)
    return msgspec.structs.replace(
        thresholds,
        expected_flagged_rate=round(float(decision_masks.flagged.mean()), SCORE_DECIMALS),
        expected_anomalous_rate=round(float(decision_masks.anomalous.mean()), SCORE_DECIMALS),
    )


def _find_threshold(scores: Float64Array, max_rate: float) -> float:
    """Return the lowest of `scores` that at most the fraction `max_rate` of them exceed."""
    return round(float(np.quantile(scores, 1 - max_rate, method="inverted_cdf")), SCORE_DECIMALS)
