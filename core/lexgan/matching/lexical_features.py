"""The cheap features of a pair of a post and an entry, which compare only equal terms.

A mass is a sum of the lexicon's IDF. TF-IDF uses the index's, in which a term of many entries counts less.
"""

import numpy as np

from lexgan.array_types import Float32Array, Float64Array, Int64Array
from lexgan.jit import jit_compile
from lexgan.matching.index import EntryIndex, Pairs
from lexgan.matching.lexicon import Lexicon
from lexgan.text.ragged_array import RaggedArray

LEXICAL_FEATURE_NAMES = (
    "root_shared_mass",
    "root_shared_name_mass",
    "root_shared_non_name_mass",
    "root_shared_vector_weight",
    "root_phrase_mass",  # Of the shared terms that follow the same term in both texts.
    "log_shared_term_count",
    "max_shared_idf",
    "root_tfidf_dot_product",
    "tfidf_cosine",
    "log_post_mass",
    "log_entry_mass",
    "candidate_density",
)
DENSITY_CANDIDATE_COUNT = 8
DENSITY_RANGE = (3.5, 6.0)  # The range of `root_shared_mass` in which a candidate adds to the density.
MIN_REWORDING_OVERLAP = 0.6  # The fraction of the shorter entry's terms that the other entry has.

_PAIR_FEATURE_COUNT = len(LEXICAL_FEATURE_NAMES) - 1


def compute_lexical_features(
    posts: RaggedArray, pairs: Pairs, index: EntryIndex, lexicon: Lexicon
) -> Float64Array:
    """Return the columns of `LEXICAL_FEATURE_NAMES` for `pairs`, which must be a whole search result."""
    post_rows, entry_rows = posts[pairs.query_indices], index.terms[pairs.entry_indices]
    entries = entry_rows.values, entry_rows.starts, entry_rows.lengths
    features = _compute_pair_features(
        (post_rows.values, post_rows.starts, post_rows.lengths),
        entries,
        index.idf,
        lexicon.idf,
        lexicon.name_probabilities,
        lexicon.vector_weights,
    )
    list_ids = pairs.query_indices * len(index.groups) + index.get_group_indices(pairs.entry_indices)
    return np.column_stack([features, _compute_densities(list_ids, features[:, 0], entries)])


@jit_compile
def _compute_densities(
    list_ids: Int64Array, root_shared_masses: Float64Array, entries: tuple[Int64Array, Int64Array, Int64Array]
) -> Float64Array:
    """Return how much the top candidates in each pair's list share with the post.

    A post on a popular topic shares terms with many entries by chance, so one of them must share more.
    Rewordings of the first candidate do not count, or confirming more of a story would match less of it.
    """
    values, starts, lengths = entries
    first_pairs = np.searchsorted(list_ids, list_ids)
    densities = np.zeros(len(list_ids))
    for pair, first_pair in enumerate(first_pairs):
        excess = min(root_shared_masses[pair], DENSITY_RANGE[1]) - DENSITY_RANGE[0]
        if excess > 0 and pair - first_pair < DENSITY_CANDIDATE_COUNT:
            shared_count = 0
            for term in values[starts[pair] : starts[pair] + lengths[pair]]:
                for first_term in values[starts[first_pair] : starts[first_pair] + lengths[first_pair]]:
                    shared_count += term == first_term
            is_rewording = shared_count >= MIN_REWORDING_OVERLAP * min(lengths[pair], lengths[first_pair])
            if pair == first_pair or not is_rewording:
                densities[first_pair] += excess / DENSITY_CANDIDATE_COUNT
    return densities[first_pairs]


@jit_compile
def _compute_pair_features(
    posts: tuple[Int64Array, Int64Array, Int64Array],
    entries: tuple[Int64Array, Int64Array, Int64Array],
    index_idf: Float32Array,
    lexicon_idf: Float32Array,
    name_probabilities: Float32Array,
    vector_weights: Float32Array,
) -> Float64Array:
    """`posts` and `entries` are the fields of a `RaggedArray` with one row per pair."""
    post_values, post_starts, post_lengths = posts
    entry_values, entry_starts, entry_lengths = entries
    features = np.empty((len(post_starts), _PAIR_FEATURE_COUNT))
    last_row = len(lexicon_idf) - 1
    for pair in range(len(post_starts)):
        post_terms = post_values[post_starts[pair] : post_starts[pair] + post_lengths[pair]]
        entry_terms = entry_values[entry_starts[pair] : entry_starts[pair] + entry_lengths[pair]]
        post_mass = post_squared_norm = 0.0
        for term in post_terms:
            post_mass += lexicon_idf[min(term, last_row)]
            post_squared_norm += index_idf[term] ** 2

        entry_mass = entry_squared_norm = dot_product = max_idf = 0.0
        name_mass = non_name_mass = phrase_mass = vector_weight = 0.0
        shared_count = previous_position = 0
        for term in entry_terms:
            row = min(term, last_row)
            entry_mass += lexicon_idf[row]
            entry_squared_norm += index_idf[term] ** 2
            position = 0  # In the post, counted from 1.
            for post_index in range(len(post_terms)):
                position += (post_terms[post_index] == term) * (post_index + 1)
            if position:
                shared_count += 1
                dot_product += index_idf[term] ** 2
                max_idf = max(max_idf, index_idf[term])
                name_mass += lexicon_idf[row] * name_probabilities[row]
                non_name_mass += lexicon_idf[row] * (1 - name_probabilities[row])
                vector_weight += vector_weights[row]
                if previous_position and position == previous_position + 1:
                    phrase_mass += lexicon_idf[row]
            previous_position = position
        features[pair, 0] = np.sqrt(name_mass + non_name_mass)
        features[pair, 1] = np.sqrt(name_mass)
        features[pair, 2] = np.sqrt(non_name_mass)
        features[pair, 3] = np.sqrt(vector_weight)
        features[pair, 4] = np.sqrt(phrase_mass)
        features[pair, 5] = np.log1p(shared_count)
        features[pair, 6] = max_idf
        features[pair, 7] = np.sqrt(dot_product)
        features[pair, 8] = dot_product / np.sqrt(post_squared_norm * entry_squared_norm)
        features[pair, 9] = np.log1p(post_mass)
        features[pair, 10] = np.log1p(entry_mass)
    return features
