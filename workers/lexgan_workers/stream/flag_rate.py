"""A model's flag rate on a sample of posts, which `max_flag_rate` limits."""

from collections.abc import Sequence

from lexgan.inference.scoring import compute_raw_scores
from lexgan.model.artifact import Model


def measure_flag_rate(model: Model, texts: Sequence[str]) -> float:
    """Return the fraction of `texts` that `model` flags, without claims or reviews."""
    return float(model.thresholds.decide_batch(*compute_raw_scores(model, texts)).flagged.mean())
