"""Score rounding, and detection of comparisons that floating-point error could change.

A score varies by about 1e-6 with the shape of its batch. That could move a post across a threshold, or swap
two words of an explanation. Each comparison therefore reports near ties, and the few affected posts are
rescored in a batch of one, which gives the same result whatever batch they arrived in.
"""

import numpy as np
from numpy.typing import ArrayLike

from lexgan.array_types import BoolArray, Float64Array

SCORE_DECIMALS = 5
SCORE_RESOLUTION = 10**-SCORE_DECIMALS  # The smallest difference between two rounded scores.
TIE_TOLERANCE = 2.5 * SCORE_RESOLUTION
_SCORE_SCALE = 10.0**SCORE_DECIMALS


def round_scores(scores: ArrayLike) -> Float64Array:
    """Return the result of `np.round`, which is several times slower on a small array."""
    rounded_scores: Float64Array = np.rint(np.asarray(scores, np.float64) * _SCORE_SCALE) / _SCORE_SCALE
    return rounded_scores


def are_close(scores: Float64Array, other_scores: Float64Array | float) -> BoolArray:
    """Return, element-wise, whether the difference is less than `TIE_TOLERANCE`."""
    is_close: BoolArray = np.abs(scores - other_scores) < TIE_TOLERANCE
    return is_close
