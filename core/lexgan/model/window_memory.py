"""The story memory that training builds: a linear model of words, maximised over sliding windows.

A window is `window_size` consecutive words. Text that is added before or after a post of at least that
length only adds windows, so it cannot lower the post's shift.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lexgan.array_types import Float64Array, Int64Array
from lexgan.jit import jit_compile
from lexgan.model.story_memory import StoryMemory, decode_entries, validate_size
from lexgan.text.ragged_array import RaggedArray, WordRanges

# The columns of `word_features`. Each is summed over a window.
FEATURE_COUNT = 4
LOGIT, SQUARED_IDF, FAMILIARITY, IS_UNKNOWN = range(FEATURE_COUNT)

MAX_LOGIT_SHIFT = 5.0
# Unknown words suggest a new story, so a window's minimum shift rises linearly to 0 at this many of them.
MAX_UNKNOWN_WORD_COUNT = 4
SQUARED_NORM_EPSILON = 1e-9


@dataclass(frozen=True)
class WindowMemory(StoryMemory):
    """Shifts a post by the highest, over its windows, of `confidence * clipped_logit`.

    A window's logit is `sum(LOGIT) / sqrt(sum(SQUARED_IDF)) + bias`, a logistic regression on TF-IDF.

    Attributes:
        word_features: `[len(vocabulary) + 1, FEATURE_COUNT]`. The last row is for every unknown word.
        bias: The intercept of the logistic regression.
        window_size: The number of words and symbols in a window. A shorter post is one window.
        familiarity_range: The values of `sum(FAMILIARITY)` at which the confidence is 0 and 1.
    """

    word_features: Float64Array
    bias: float
    window_size: int
    familiarity_range: Float64Array

    def compute_logit_shifts(self, word_hashes: RaggedArray) -> Float64Array:
        return self._compute_shifts(word_hashes, _NO_DELETIONS)[0]

    def compute_shift_drops(self, word_hashes: RaggedArray, deletions: WordRanges) -> Float64Array:
        return self._compute_shifts(word_hashes, deletions)[1]

    def compute_familiarities(self, word_hashes: RaggedArray) -> Float64Array:
        """Return the highest `sum(FAMILIARITY)` among each post's windows."""
        windows, post_indices = word_hashes.split_windows(self.window_size, stride=1)
        word_familiarities = self.word_features[self._word_index_by_hash[windows.values], FAMILIARITY]
        prefix_sums = np.append(0, word_familiarities.cumsum())
        window_sums = prefix_sums[windows.starts + windows.lengths] - prefix_sums[windows.starts]
        familiarities = np.zeros(len(word_hashes))
        np.maximum.at(familiarities, post_indices, window_sums)
        return familiarities

    def to_tensors(self) -> dict[str, np.ndarray]:
        return super().to_tensors() | {
            "word_features": self.word_features.ravel(),
            "bias": np.array([self.bias]),
            "window_size": np.array([self.window_size]),
            "familiarity_range": self.familiarity_range,
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray]) -> Self:
        entries = decode_entries(tensors)
        feature_count = (len(np.unique(entries.values)) + 1) * FEATURE_COUNT
        expected_sizes = {"word_features": feature_count, "bias": 1, "window_size": 1, "familiarity_range": 2}
        for tensor_name, expected_size in expected_sizes.items():
            validate_size(f"values in {tensor_name!r}", tensors[tensor_name].size, expected_size)
        word_features = tensors["word_features"].astype(np.float64).reshape(-1, FEATURE_COUNT)
        window_size = int(tensors["window_size"].item())
        familiarity_range = tensors["familiarity_range"].astype(np.float64).ravel()
        if window_size < 1:
            raise RuntimeError(f"the story memory has window size {window_size}, expected at least 1")
        if familiarity_range[0] >= familiarity_range[1]:
            raise RuntimeError(f"the story memory's familiarity range {familiarity_range} is empty")
        if (word_features[:, SQUARED_IDF] < 0).any():
            raise RuntimeError("the story memory has a negative squared IDF")
        return cls(entries, word_features, float(tensors["bias"].item()), window_size, familiarity_range)

    def _compute_shifts(
        self, word_hashes: RaggedArray, deletions: WordRanges
    ) -> tuple[Float64Array, Float64Array]:
        return _compute_shifts_and_drops(
            word_hashes.values,
            word_hashes.starts,
            word_hashes.lengths,
            *deletions,
            self._word_index_by_hash,
            self.word_features,
            self.bias,
            self.window_size,
            self.familiarity_range,
        )


_NO_DELETIONS = WordRanges(*np.empty((3, 0), np.int64))


@jit_compile
def _compute_shifts_and_drops(
    word_hashes: Int64Array,
    starts: Int64Array,
    lengths: Int64Array,
    deletion_rows: Int64Array,
    deletion_starts: Int64Array,
    deletion_ends: Int64Array,
    word_index_by_hash: NDArray[np.int32],
    word_features: Float64Array,
    bias: float,
    window_size: int,
    familiarity_range: Float64Array,
) -> tuple[Float64Array, Float64Array]:
    """Return each post's shift, and its decrease for each deletion."""
    shifts = np.empty(len(starts))
    shift_drops = np.empty(len(deletion_rows))
    max_length = 0
    for length in lengths:
        max_length = max(max_length, length)
    prefix_sums = np.zeros((max_length + 1, FEATURE_COUNT))
    deletion_index = 0
    for row, length in enumerate(lengths):
        for position in range(length):
            word_index = word_index_by_hash[word_hashes[starts[row] + position]]
            for column in range(FEATURE_COUNT):
                feature = word_features[word_index, column]
                prefix_sums[position + 1, column] = prefix_sums[position, column] + feature
        shifts[row] = _find_max_shift(
            prefix_sums, length, length, length, bias, window_size, familiarity_range
        )
        while deletion_index < len(deletion_rows) and deletion_rows[deletion_index] == row:
            start = deletion_starts[deletion_index]
            end = deletion_ends[deletion_index]
            shift = _find_max_shift(prefix_sums, length, start, end, bias, window_size, familiarity_range)
            shift_drops[deletion_index] = shifts[row] - shift
            deletion_index += 1
    return shifts, shift_drops


@jit_compile
def _find_max_shift(
    prefix_sums: Float64Array,
    post_length: int,
    deletion_start: int,
    deletion_end: int,
    bias: float,
    window_size: int,
    familiarity_range: Float64Array,
) -> float:
    """Return the shift of a post without its words `deletion_start:deletion_end`.

    Row `i` of `prefix_sums` is the sum of the features of the post's first `i` words.
    """
    deleted_count = deletion_end - deletion_start
    edited_length = post_length - deleted_count
    window_size = min(window_size, edited_length)

    def sum_prefix(word_count: int, column: int) -> float:
        if word_count <= deletion_start:
            return float(prefix_sums[word_count, column])
        deleted_sum = prefix_sums[deletion_end, column] - prefix_sums[deletion_start, column]
        return float(prefix_sums[word_count + deleted_count, column] - deleted_sum)

    def sum_window(start: int, column: int) -> float:
        return sum_prefix(start + window_size, column) - sum_prefix(start, column)

    max_shift = -MAX_LOGIT_SHIFT
    for start in range(edited_length - window_size + 1):
        excess_familiarity = sum_window(start, FAMILIARITY) - familiarity_range[0]
        shift = 0.0
        if excess_familiarity > 0:
            confidence = min(excess_familiarity / (familiarity_range[1] - familiarity_range[0]), 1.0)
            norm = np.sqrt(max(sum_window(start, SQUARED_IDF), SQUARED_NORM_EPSILON))
            logit = sum_window(start, LOGIT) / norm + bias
            known_fraction = max(1 - sum_window(start, IS_UNKNOWN) / MAX_UNKNOWN_WORD_COUNT, 0.0)
            shift = confidence * min(max(logit, -MAX_LOGIT_SHIFT * known_fraction), MAX_LOGIT_SHIFT)
        max_shift = max(max_shift, shift)
    return max_shift
