"""Drift detection: compares recent decision rates with those measured when the model was calibrated."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lexgan.inference.verdict import Score
from lexgan.model.thresholds import Thresholds

# A post's weight in the moving average halves after this many later posts.
HALF_LIFE_POST_COUNT = 20_000
# The weighted post count from which a rate is reported. The second applies to a rate above `max_flag_rate`.
MIN_POST_COUNT = 2000
MIN_POST_COUNT_ABOVE_LIMIT = 200
# A rate drifts outside `[expected / TOLERANCE_FACTOR - TOLERANCE_MARGIN,
# expected * TOLERANCE_FACTOR + TOLERANCE_MARGIN]`. Neither `expected` nor the range exceeds `max_flag_rate`.
TOLERANCE_FACTOR = 3
TOLERANCE_MARGIN = 0.002


class DecisionRate(NamedTuple):
    """The fraction of recent posts that got one decision, and the range that is expected for the model.

    `rate_limit` is the `max_flag_rate` setting. The model's calibration does not affect it.
    """

    recent_rate: float
    min_expected_rate: float
    max_expected_rate: float
    rate_limit: float

    @property
    def is_drifting(self) -> bool:
        return not self.min_expected_rate <= self.recent_rate <= self.max_expected_rate


def count_model_decisions(scores: Sequence[Score], thresholds: Thresholds) -> Counter[str]:
    """Count the decisions that `thresholds` give. A verdict that a claim or a review changes is not drift."""
    rumor_scores = np.array([score.rumor for score in scores])
    anomaly_scores = np.array([score.anomaly for score in scores])
    masks = thresholds.decide_batch(rumor_scores, anomaly_scores)
    return Counter(posts=len(scores), flagged=int(masks.flagged.sum()), anomalous=int(masks.anomalous.sum()))


class DriftMonitor:
    """Tracks exponential moving averages of the flagged and anomalous rates.

    Attributes:
        decision_rates: The rates by decision, each once this model has scored enough posts.
    """

    def __init__(self, max_flag_rate: float) -> None:
        self._max_flag_rate = max_flag_rate
        self.decision_rates: dict[str, DecisionRate] = {}
        self._model_version = ""
        self._weighted_counts: dict[str, float] = {}

    def record_batch(self, model_version: str, thresholds: Thresholds, counts: Counter[str]) -> None:
        """Add one batch's `counts` to the averages. A different `model_version` resets them first."""
        if model_version != self._model_version:
            self._model_version = model_version
            self._weighted_counts = {}
        decay = 0.5 ** (counts["posts"] / HALF_LIFE_POST_COUNT)
        self._weighted_counts = {
            name: self._weighted_counts.get(name, 0) * decay + counts[name]
            for name in ("posts", "flagged", "anomalous")
        }
        self.decision_rates = self._compute_decision_rates(thresholds)

    def _compute_decision_rates(self, thresholds: Thresholds) -> dict[str, DecisionRate]:
        post_count = self._weighted_counts["posts"]
        if post_count < MIN_POST_COUNT_ABOVE_LIMIT:
            return {}
        rate_limit = self._max_flag_rate
        expected_rates = {
            "flagged": min(thresholds.expected_flagged_rate, rate_limit),
            "anomalous": min(thresholds.expected_anomalous_rate, rate_limit),
        }
        return {
            decision: DecisionRate(
                recent_rate=recent_rate,
                min_expected_rate=max(expected_rate / TOLERANCE_FACTOR - TOLERANCE_MARGIN, 0),
                max_expected_rate=min(expected_rate * TOLERANCE_FACTOR + TOLERANCE_MARGIN, rate_limit),
                rate_limit=rate_limit,
            )
            for decision, expected_rate in expected_rates.items()
            if (recent_rate := self._weighted_counts[decision] / post_count) > rate_limit
            or post_count >= MIN_POST_COUNT
        }
