"""Conversion between logits and probabilities."""

import numpy as np

from lexgan.array_types import Float64Array


def compute_sigmoid(logits: Float64Array) -> Float64Array:
    """Return `1 / (1 + exp(-logits))`, in a form that cannot overflow."""
    return 0.5 + 0.5 * np.tanh(logits / 2)


def compute_clipped_logit(probabilities: Float64Array | float, epsilon: float) -> Float64Array:
    """Return `log(p / (1 - p))`, with `p` clipped to `[epsilon, 1 - epsilon]` so that it is finite."""
    clipped_probabilities = np.clip(probabilities, epsilon, 1 - epsilon)
    return np.asarray(2 * np.arctanh(2 * clipped_probabilities - 1))
