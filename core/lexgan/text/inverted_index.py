"""Approximate cosine search over TF-IDF vectors, in time independent of the number of documents."""

from typing import NamedTuple

import numpy as np

from lexgan.array_types import BoolArray, Float32Array, Float64Array, Int64Array
from lexgan.jit import jit_compile
from lexgan.text.tfidf import TfidfVectors
from lexgan.text.tokenizer import WORD_HASH_COUNT

MAX_POSTINGS_PER_WORD = 100  # A word that occurs in more documents than this is common.
POSTINGS_PER_COMMON_WORD = 10
MIN_CANDIDATE_SCORE = 0.1  # The dot product over postings alone that makes a document a candidate.
BASELINE_COSINE = 0.1  # Unrelated posts can reach this cosine, so a neighbour's weight starts here.

# Structured dtypes keep both fields in one cache line.
WORD_DTYPE = np.dtype([("postings_start", np.uint32), ("column", np.uint32)])
POSTING_DTYPE = np.dtype([("document", np.uint32), ("weight", np.float32)])
RESIDUAL_DTYPE = np.dtype([("column", np.uint32), ("weight", np.float32)])


class Neighbors(NamedTuple):
    """Search results. Each field has one element per pair of query and document."""

    query_indices: Int64Array
    document_indices: Int64Array
    cosines: Float64Array


def compute_neighbor_weights(cosines: Float64Array) -> Float64Array:
    """Return the voting weights of neighbours whose `cosines` exceed `BASELINE_COSINE`.

    The weight is quadratic, so that the nearest neighbour outvotes many slightly more distant ones.
    """
    return (cosines - BASELINE_COSINE) ** 2


class InvertedIndex:
    """An index with pruned posting lists.

    A rare word has a posting for each of its documents. A common word has postings only for the
    `POSTINGS_PER_COMMON_WORD` documents in which its weight is highest. The pruned elements, called
    residuals, are stored by document, and a search adds them only to the scores of its candidates.
    """

    def __init__(self, documents: TfidfVectors) -> None:
        posting_counts = np.bincount(documents.word_hashes, minlength=WORD_HASH_COUNT)
        is_common = posting_counts > MAX_POSTINGS_PER_WORD
        posting_counts[is_common] = POSTINGS_PER_COMMON_WORD

        # Each common word has its own column in a dense query vector. All rare words map to column 0.
        self._column_count = int(is_common.sum()) + 1
        self._word_table = np.zeros(WORD_HASH_COUNT + 1, WORD_DTYPE)
        self._word_table["postings_start"][1:] = posting_counts.cumsum()
        self._word_table["column"][:-1][is_common] = np.arange(1, self._column_count)

        posting_offsets = self._word_table["postings_start"].astype(np.int64)
        element_indices = _select_postings(
            documents.word_hashes, documents.weights, posting_offsets, is_common
        )
        self._postings = np.empty(len(element_indices), POSTING_DTYPE)
        self._postings["document"] = documents.get_row_indices()[element_indices]
        self._postings["weight"] = documents.weights[element_indices]

        is_residual = np.ones(len(documents.word_hashes), np.bool_)
        is_residual[element_indices] = False
        residual_vectors = documents.filter_elements(is_residual)
        self._residual_offsets = residual_vectors.offsets
        self._residuals = np.empty(len(residual_vectors.weights), RESIDUAL_DTYPE)
        self._residuals["column"] = self._word_table["column"][residual_vectors.word_hashes]
        self._residuals["weight"] = residual_vectors.weights

    def search(self, queries: TfidfVectors, min_cosine: float) -> Neighbors:
        """Return, in order of query, the candidate documents whose cosine exceeds `min_cosine`."""
        query_indices, document_indices, cosines = _search_index(
            queries.offsets,
            queries.word_hashes,
            queries.weights,
            self._word_table,
            self._postings,
            self._residual_offsets,
            self._residuals,
            self._column_count,
            MIN_CANDIDATE_SCORE,
            min_cosine,
        )
        return Neighbors(query_indices, document_indices, cosines)


@jit_compile
def _select_postings(
    word_hashes: Int64Array, weights: Float32Array, posting_offsets: Int64Array, is_common: BoolArray
) -> Int64Array:
    """Return the index of the element that each posting refers to, with the lists at `posting_offsets`.

    A common word's list keeps the elements with the highest weights, in descending order, by insertion sort.
    """
    element_indices = np.empty(posting_offsets[-1], np.int64)
    list_ends = posting_offsets.copy()
    for element_index, word_hash in enumerate(word_hashes):
        list_start = posting_offsets[word_hash]
        list_limit = posting_offsets[word_hash + 1]
        weight = weights[element_index]
        slot = list_ends[word_hash]
        if slot == list_limit and weights[element_indices[slot - 1]] >= weight:
            continue
        while is_common[word_hash] and slot > list_start and weights[element_indices[slot - 1]] < weight:
            if slot < list_limit:
                element_indices[slot] = element_indices[slot - 1]
            slot -= 1
        if slot < list_limit:
            element_indices[slot] = element_index
        list_ends[word_hash] = min(list_ends[word_hash] + 1, list_limit)
    return element_indices


@jit_compile
def _search_index(
    query_offsets: Int64Array,
    query_hashes: Int64Array,
    query_weights: Float32Array,
    word_table: np.ndarray,
    postings: np.ndarray,
    residual_offsets: Int64Array,
    residuals: np.ndarray,
    column_count: int,
    min_candidate_score: float,
    min_cosine: float,
) -> tuple[Int64Array, Int64Array, Float64Array]:
    """Return the fields of `Neighbors`."""
    # A separate loop lets the processor overlap the cache misses of these lookups.
    list_starts, list_ends, columns = np.empty((3, len(query_hashes)), np.uint32)
    for index, word_hash in enumerate(query_hashes):
        list_starts[index] = word_table[word_hash].postings_start
        list_ends[index] = word_table[word_hash + 1].postings_start
        columns[index] = word_table[word_hash].column

    partial_scores = np.zeros(len(residual_offsets), np.float32)
    dense_query = np.zeros(column_count, np.float32)
    candidates = np.empty(len(residual_offsets), np.uint32)  # One slot per document, and a spare one.
    query_indices = []
    document_indices = []
    cosines = []
    for query_index in range(len(query_offsets) - 1):
        element_range = range(query_offsets[query_index], query_offsets[query_index + 1])

        # Accumulate the dot products over the postings, and collect the candidates.
        candidate_count = 0
        for index in element_range:
            dense_query[columns[index]] = query_weights[index]
            for posting_index in range(list_starts[index], list_ends[index]):
                document = postings[posting_index].document
                old_score = partial_scores[document]
                new_score = old_score + query_weights[index] * postings[posting_index].weight
                partial_scores[document] = new_score
                # A branchless append: the write is kept only if the score crosses the limit.
                candidates[candidate_count] = document
                candidate_count += (old_score < min_candidate_score) & (min_candidate_score <= new_score)

        # Add the residuals, which gives each candidate's exact cosine.
        for candidate_index in range(candidate_count):
            document = candidates[candidate_index]
            cosine = partial_scores[document]
            for index in range(residual_offsets[document], residual_offsets[document + 1]):
                cosine += dense_query[residuals[index].column] * residuals[index].weight
            if cosine > min_cosine:
                query_indices.append(query_index)
                document_indices.append(document)
                cosines.append(float(cosine))

        # Reset only the elements of the buffers that this query wrote.
        for index in element_range:
            dense_query[columns[index]] = 0
            for posting_index in range(list_starts[index], list_ends[index]):
                partial_scores[postings[posting_index].document] = 0
    return np.array(query_indices), np.array(document_indices, np.int64), np.array(cosines, np.float64)
