"""Reduction of per-window outputs to per-post outputs, for both scoring and threshold fitting.

A post longer than the model's `max_length` is split by `RaggedArray.split_windows`. In both functions,
`window_values` and `post_indices` have shape `[window_count]`, and every post has at least one window.
"""

import numpy as np
from numpy.typing import NDArray

from lexgan.array_types import Int64Array


def average_windows[Float: np.floating](
    window_values: NDArray[Float], post_indices: Int64Array
) -> NDArray[Float]:
    """Return the mean of each post's windows, accumulated in order in the dtype of `window_values`."""
    window_counts = np.bincount(post_indices)
    sums = np.zeros(len(window_counts), window_values.dtype)
    np.add.at(sums, post_indices, window_values)
    means: NDArray[Float] = np.divide(sums, window_counts, dtype=sums.dtype)
    return means


def find_max_windows(window_values: NDArray[np.floating], post_indices: Int64Array) -> Int64Array:
    """Return the index of each post's window with the highest value. The first one wins a tie."""
    window_counts = np.bincount(post_indices)
    sorted_indices = np.lexsort((-window_values, post_indices))
    max_indices: Int64Array = sorted_indices[window_counts.cumsum() - window_counts]
    return max_indices
