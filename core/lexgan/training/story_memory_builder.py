"""Construction of the story memory from labelled posts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from lexgan.array_types import Float64Array, Int64Array
from lexgan.datasets.corpora import find_event_names
from lexgan.model.story_memory import StoryMemory
from lexgan.model.window_memory import (
    FAMILIARITY,
    FEATURE_COUNT,
    IS_UNKNOWN,
    LOGIT,
    SQUARED_IDF,
    WindowMemory,
)
from lexgan.text.ragged_array import RaggedArray
from lexgan.text.tfidf import TfidfVectors, compute_binary_vectors, compute_idf, compute_tfidf
from lexgan.text.tokenizer import WORD_HASH_COUNT

NO_EVENT = -1
REGULARIZATION_STRENGTH = 0.05
MIN_WINDOW_SIZE = 24  # Smaller windows resist appended text better, and classify known stories worse.

# A word's familiarity is the log of its frequency in one event over its frequency elsewhere, minus this.
MIN_LOG_FREQUENCY_RATIO = 1.0
FREQUENCY_SMOOTHING = 5e-4  # added to both frequencies
EVENT_SIZE_SMOOTHING = (
    100  # added to an event's entry count, or every word of a small event would be frequent
)

MAX_CALIBRATION_FOLD_COUNT = 10
FAMILIARITY_QUANTILES = (0.96, 0.999)  # of out-of-event posts; they become the memory's `familiarity_range`
UNCONDITIONAL_FAMILIARITY_RANGE = np.array([-2.0, -1.0])  # below any familiarity: applies to every post


class _WordStatistics(NamedTuple):
    """Where each word of a memory's vocabulary occurs."""

    entry_matrix: csr_array  # `[entries, words]`: 1 where the entry contains the word
    event_indices: Int64Array  # `[entries]`: consecutive from 0
    everyday_frequencies: Float64Array  # `[words]`: the fraction of everyday posts that contain the word


def build_story_memory(
    words: RaggedArray, labels: Int64Array, event_ids: Int64Array, everyday_words: RaggedArray
) -> StoryMemory:
    """Build a story memory from the hashed `words` of labelled posts, and those of everyday posts.

    Posts with the same set of words become one entry, which doesn't retain the word order. The posts with
    `NO_EVENT` together count as one more event.
    """
    post_matrix = _build_incidence_matrix(words)
    first_post_indices, entry_indices = _find_unique_rows(post_matrix)
    word_sets = RaggedArray.from_lengths(post_matrix.indices.astype(np.int64), np.diff(post_matrix.indptr))
    entries = word_sets[first_post_indices].to_contiguous()
    # All reposts of an entry count as one post.
    sample_weights = 1 / np.bincount(entry_indices)[entry_indices]
    word_features, bias = _fit_linear_model(entries, words, labels, sample_weights)
    window_size = max(int(np.median(words.lengths)), MIN_WINDOW_SIZE)
    memory = WindowMemory(entries, word_features, bias, window_size, UNCONDITIONAL_FAMILIARITY_RANGE)

    everyday_counts = _build_incidence_matrix(everyday_words).sum(0)[memory.vocabulary]
    statistics = _WordStatistics(
        entry_matrix=post_matrix[first_post_indices][:, memory.vocabulary],
        event_indices=np.unique(event_ids[first_post_indices], return_inverse=True)[1],
        everyday_frequencies=everyday_counts / max(len(everyday_words), 1),
    )
    memory = _fit_word_familiarities(memory, statistics)
    if statistics.event_indices.any():
        familiarities = _cross_validate_familiarities(memory, statistics, words[first_post_indices])
    elif len(everyday_words):
        familiarities = memory.compute_familiarities(everyday_words)
    else:
        return memory
    lower_bound, upper_bound = np.quantile(familiarities, FAMILIARITY_QUANTILES)
    # The margins keep the range non-empty, and above a familiarity that many out-of-event posts share.
    return replace(memory, familiarity_range=np.array([lower_bound + 1e-3, upper_bound + 2e-3]))


def assign_event_ids(event_names: Sequence[str | None]) -> Int64Array:
    """Return an integer id for each of `event_names`: `NO_EVENT` unless `find_event_names` returns it."""
    ids_by_name = {name: event_id for event_id, name in enumerate(find_event_names(event_names))}
    return np.array([ids_by_name.get(name or "", NO_EVENT) for name in event_names])


def _convert_to_sparse_matrix(vectors: TfidfVectors) -> csr_array:
    """Return `vectors` as a matrix `[rows, WORD_HASH_COUNT]` with sorted column indices."""
    weights = vectors.weights.astype(np.float64)
    column_indices = vectors.word_hashes.astype(np.int32)
    row_offsets = vectors.offsets.astype(np.int32)
    shape = (len(row_offsets) - 1, WORD_HASH_COUNT)
    return csr_array((weights, column_indices, row_offsets), shape).sorted_indices()


def _build_incidence_matrix(words: RaggedArray) -> csr_array:
    """Return a matrix `[rows, WORD_HASH_COUNT]` that is 1 where a row of `words` contains a word."""
    return _convert_to_sparse_matrix(compute_binary_vectors(words)).sign()


def _find_unique_rows(matrix: csr_array) -> tuple[Int64Array, Int64Array]:
    """Return the first row index of each distinct sparsity pattern, and the pattern index of each row."""
    row_keys = [columns.tobytes() for columns in np.split(matrix.indices, matrix.indptr[1:-1])]
    unique_rows = np.unique(np.array(row_keys, object), return_index=True, return_inverse=True)
    _, first_row_indices, pattern_indices = unique_rows
    return first_row_indices, pattern_indices


def _fit_linear_model(
    entries: RaggedArray, words: RaggedArray, labels: Int64Array, sample_weights: Float64Array
) -> tuple[Float64Array, float]:
    """Fit a logistic regression on TF-IDF. Return `WindowMemory`'s `word_features` and `bias`.

    The `FAMILIARITY` column is left at zero.
    """
    idf = compute_idf(entries)
    vocabulary = np.unique(entries.values)
    tfidf_matrix = _convert_to_sparse_matrix(compute_tfidf(words, idf))
    regression = LogisticRegression(
        alpha=REGULARIZATION_STRENGTH, class_weight="balanced", solver="newton-cg"
    )
    regression.fit(tfidf_matrix[:, vocabulary], labels, sample_weights)
    word_features = np.zeros((len(vocabulary) + 1, FEATURE_COUNT))
    word_features[:-1, LOGIT] = regression.coef_[0] * idf[vocabulary]
    word_features[:, SQUARED_IDF] = np.append(idf[vocabulary], idf.max()) ** 2
    word_features[-1, IS_UNKNOWN] = 1
    return word_features, regression.intercept_.item()


def _fit_word_familiarities(memory: WindowMemory, statistics: _WordStatistics) -> WindowMemory:
    """Return `memory` with a `FAMILIARITY` column that measures how specific to one event each word is.

    The word's frequency in the event is compared with that in the other events or in everyday posts,
    whichever is higher.
    """
    entry_matrix, event_indices, everyday_frequencies = statistics
    entry_count, word_count = entry_matrix.shape
    membership_matrix = csr_array((np.ones(entry_count), (event_indices, np.arange(entry_count))))
    word_counts = (membership_matrix @ entry_matrix).tocoo()  # [events, words]
    word_indices = word_counts.col
    event_sizes = np.bincount(event_indices)[word_counts.row]
    event_frequencies = word_counts.data / (event_sizes + EVENT_SIZE_SMOOTHING)
    other_event_counts = word_counts.sum(0)[word_indices] - word_counts.data
    other_event_frequencies = other_event_counts / np.maximum(entry_count - event_sizes, 1)
    other_frequencies = np.maximum(other_event_frequencies, everyday_frequencies[word_indices])
    ratios = (event_frequencies + FREQUENCY_SMOOTHING) / (other_frequencies + FREQUENCY_SMOOTHING)
    familiarities = np.zeros(word_count)
    np.maximum.at(familiarities, word_indices, np.log(ratios) - MIN_LOG_FREQUENCY_RATIO)
    word_features = memory.word_features.copy()
    word_features[:-1, FAMILIARITY] = familiarities
    return replace(memory, word_features=word_features)


def _cross_validate_familiarities(
    memory: WindowMemory, statistics: _WordStatistics, entry_words: RaggedArray
) -> Float64Array:
    """Return the familiarity of each row of `entry_words` to a memory that was fitted without its event."""
    entry_matrix, event_indices, everyday_frequencies = statistics
    fold_indices = event_indices % MAX_CALIBRATION_FOLD_COUNT
    familiarities = []
    for fold_index in np.unique(fold_indices):
        is_kept = fold_indices != fold_index
        fold_statistics = _WordStatistics(entry_matrix[is_kept], event_indices[is_kept], everyday_frequencies)
        fold_memory = _fit_word_familiarities(memory, fold_statistics)
        familiarities.append(fold_memory.compute_familiarities(entry_words[np.flatnonzero(~is_kept)]))
    return np.concatenate(familiarities)
