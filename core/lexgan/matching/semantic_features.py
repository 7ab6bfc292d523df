"""The features of a pair of a post and an entry that compare word vectors.

A term's match is its best squared cosine with a term of the other text: 1 if it occurs there. A mass is a
sum of the lexicon's IDF. A coverage is a mean match, weighted by the index's IDF.
"""

import numpy as np
from numpy.typing import NDArray

from lexgan.array_types import Float32Array, Float64Array, Int64Array
from lexgan.jit import jit_compile
from lexgan.matching.index import EntryIndex, Pairs
from lexgan.matching.lexicon import VECTOR_SCALE, Lexicon
from lexgan.text.ragged_array import RaggedArray

SEMANTIC_FEATURE_NAMES = (
    "mean_vector_cosine",
    "post_coverage",
    "text_containment",  # How far the coverage of the entry's text exceeds `_MIN_CONTAINMENT`.
    "text_non_name_coverage",
    "root_matched_post_mass",
    "root_matched_entry_mass",
    "root_matched_non_name_mass",
    "root_unmatched_post_name_mass",
    "root_unmatched_text_name_mass",
    "unmatched_post_vector_cosine",  # Of the post's other terms with the entry.
    "unmatched_entry_vector_cosine",  # Of the entry's other terms with the post.
)

_FEATURE_COUNT = len(SEMANTIC_FEATURE_NAMES)
_MIN_CONTAINMENT = 0.75
_EPSILON = 1e-6


def compute_semantic_features(
    posts: RaggedArray, pairs: Pairs, index: EntryIndex, lexicon: Lexicon
) -> Float64Array:
    """Return a matrix of shape `[pair_count, len(SEMANTIC_FEATURE_NAMES)]`."""
    post_rows, entry_rows = posts[pairs.query_indices], index.terms[pairs.entry_indices]
    return _compute_pair_features(
        (post_rows.values, post_rows.starts, post_rows.lengths),
        (entry_rows.values, entry_rows.starts, entry_rows.lengths),
        index.text_term_counts[pairs.entry_indices],
        index.idf,
        lexicon.idf,
        lexicon.name_probabilities,
        lexicon.vectors,
        lexicon.vector_weights,
        VECTOR_SCALE,
    )


@jit_compile
def _compute_pair_features(
    posts: tuple[Int64Array, Int64Array, Int64Array],
    entries: tuple[Int64Array, Int64Array, Int64Array],
    text_term_counts: Int64Array,
    index_idf: Float32Array,
    lexicon_idf: Float32Array,
    name_probabilities: Float32Array,
    vectors: NDArray[np.int8],
    vector_weights: Float32Array,
    vector_scale: int,
) -> Float64Array:
    """`posts` and `entries` are the fields of a `RaggedArray` with one row per pair."""
    post_values, post_starts, post_lengths = posts
    entry_values, entry_starts, entry_lengths = entries
    features = np.empty((len(post_starts), _FEATURE_COUNT))
    for pair in range(len(post_starts)):
        post_terms = post_values[post_starts[pair] : post_starts[pair] + post_lengths[pair]]
        entry_terms = entry_values[entry_starts[pair] : entry_starts[pair] + entry_lengths[pair]]
        post_matches, entry_matches = _match_terms(post_terms, entry_terms, vectors, vector_scale)
        post_coverage, _, post_mass, _, post_name_mass = _summarize_matches(
            post_terms, post_matches, index_idf, lexicon_idf, name_probabilities
        )
        _, _, entry_mass, non_name_mass, _ = _summarize_matches(
            entry_terms, entry_matches, index_idf, lexicon_idf, name_probabilities
        )
        text_coverage, non_name_coverage, _, _, text_name_mass = _summarize_matches(
            entry_terms[: text_term_counts[pair]], entry_matches, index_idf, lexicon_idf, name_probabilities
        )
        post_vector, unmatched_post_vector = _sum_vectors(post_terms, post_matches, vectors, vector_weights)
        entry_vector, unmatched_entry_vector = _sum_vectors(
            entry_terms, entry_matches, vectors, vector_weights
        )
        features[pair, 0] = _compute_cosine(post_vector, entry_vector)
        features[pair, 1] = post_coverage
        features[pair, 2] = max(text_coverage - _MIN_CONTAINMENT, 0.0)
        features[pair, 3] = non_name_coverage
        features[pair, 4] = np.sqrt(post_mass)
        features[pair, 5] = np.sqrt(entry_mass)
        features[pair, 6] = np.sqrt(non_name_mass)
        features[pair, 7] = np.sqrt(post_name_mass)
        features[pair, 8] = np.sqrt(text_name_mass)
        features[pair, 9] = _compute_cosine(unmatched_post_vector, entry_vector)
        features[pair, 10] = _compute_cosine(unmatched_entry_vector, post_vector)
    return features


@jit_compile
def _match_terms(
    post_terms: Int64Array, entry_terms: Int64Array, vectors: NDArray[np.int8], vector_scale: int
) -> tuple[Float64Array, Float64Array]:
    """Return the match of each of `post_terms`, and of each of `entry_terms`."""
    # These hold the largest dot products at first. That of two equal terms counts as infinite.
    post_matches = np.zeros(len(post_terms))
    entry_matches = np.zeros(len(entry_terms))
    last_row = len(vectors) - 1
    for entry_index, entry_term in enumerate(entry_terms):
        entry_row = min(entry_term, last_row)
        for post_index, post_term in enumerate(post_terms):
            post_row = min(post_term, last_row)
            dot_product = np.int32(0)  # 32-bit arithmetic lets the compiler vectorise the loop.
            for dimension in range(vectors.shape[1]):
                product = vectors[entry_row, dimension] * vectors[post_row, dimension]
                dot_product = np.int32(dot_product + product)
            match = np.inf if post_term == entry_term else float(dot_product)
            post_matches[post_index] = max(post_matches[post_index], match)
            entry_matches[entry_index] = max(entry_matches[entry_index], match)
    for matches in (post_matches, entry_matches):
        for index, match in enumerate(matches):
            cosine = min(match / vector_scale**2, 0.99)
            matches[index] = 1.0 if match == np.inf else cosine * cosine
    return post_matches, entry_matches


@jit_compile
def _summarize_matches(
    terms: Int64Array,
    matches: Float64Array,
    index_idf: Float32Array,
    lexicon_idf: Float32Array,
    name_probabilities: Float32Array,
) -> tuple[float, float, float, float, float]:
    """Return the coverage and matched mass, each of all terms and of non-names, and unmatched names' mass."""
    covered_weight = covered_non_name_weight = matched_mass = non_name_mass = unmatched_name_mass = 0.0
    total_weight = total_non_name_weight = _EPSILON
    for index, term in enumerate(terms):
        row = min(term, len(lexicon_idf) - 1)
        non_name_probability = 1 - name_probabilities[row]
        total_weight += index_idf[term]
        total_non_name_weight += index_idf[term] * non_name_probability
        covered_weight += index_idf[term] * matches[index]
        covered_non_name_weight += index_idf[term] * matches[index] * non_name_probability
        matched_mass += lexicon_idf[row] * matches[index]
        non_name_mass += lexicon_idf[row] * matches[index] * non_name_probability
        unmatched_name_mass += lexicon_idf[row] * (1 - matches[index]) * name_probabilities[row]
    coverage = covered_weight / total_weight
    non_name_coverage = covered_non_name_weight / total_non_name_weight
    return coverage, non_name_coverage, matched_mass, non_name_mass, unmatched_name_mass


@jit_compile
def _sum_vectors(
    terms: Int64Array, matches: Float64Array, vectors: NDArray[np.int8], vector_weights: Float32Array
) -> tuple[Float32Array, Float32Array]:
    """Return the weighted sum of the vectors of `terms`, and that of the terms which the other text lacks."""
    total = np.zeros(vectors.shape[1], np.float32)
    unmatched_total = np.zeros(vectors.shape[1], np.float32)
    for index, term in enumerate(terms):
        row = min(term, len(vectors) - 1)
        vector = vectors[row]
        weight = vector_weights[row]
        unmatched_weight = weight * np.float32(matches[index] < 1)
        for dimension in range(len(vector)):
            total[dimension] += weight * np.float32(vector[dimension])
            unmatched_total[dimension] += unmatched_weight * np.float32(vector[dimension])
    return total, unmatched_total


@jit_compile
def _compute_cosine(left: Float32Array, right: Float32Array) -> float:
    dot_product = left_squared_norm = right_squared_norm = 0.0
    for dimension in range(len(left)):
        dot_product += left[dimension] * right[dimension]
        left_squared_norm += left[dimension] * left[dimension]
        right_squared_norm += right[dimension] * right[dimension]
    return float(dot_product / np.sqrt(left_squared_norm * right_squared_norm + _EPSILON))
