from itertools import chain

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.preprocessing import normalize

from lexgan.text import inverted_index
from lexgan.text.inverted_index import InvertedIndex
from lexgan.text.ragged_array import RaggedArray
from lexgan.text.tfidf import compute_tfidf
from lexgan.text.tokenizer import WORD_HASH_COUNT

DOCUMENTS = st.lists(st.lists(st.integers(0, 25), max_size=8), min_size=1, max_size=12)
IDF = np.float32(1 + np.arange(WORD_HASH_COUNT) % 5)


def create_ragged_array(rows):
    values = np.fromiter(chain.from_iterable(rows), np.int64)
    return RaggedArray.from_lengths(values, np.array([len(row) for row in rows], np.int64))


def compute_dense_tfidf(rows):
    return normalize([np.isin(range(26), row) * IDF[:26] for row in rows])


@settings(max_examples=40)
@given(DOCUMENTS, DOCUMENTS)
def test_index_returns_exact_cosines_of_all_entries_that_share_enough_rare_words(entries, queries):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inverted_index, "MAX_POSTINGS_PER_WORD", 2)
        patch.setattr(inverted_index, "POSTINGS_PER_COMMON_WORD", 1)
        index = InvertedIndex(compute_tfidf(create_ragged_array(entries), IDF))
        neighbors = index.search(compute_tfidf(create_ragged_array(queries), IDF), 0)
    entry_vectors = compute_dense_tfidf(entries)
    query_vectors = compute_dense_tfidf(queries)
    is_rare_word = (entry_vectors > 0).sum(0) <= 2
    is_required = query_vectors * is_rare_word @ entry_vectors.T >= inverted_index.MIN_CANDIDATE_SCORE + 1e-6
    pair_indices = (neighbors.query_indices, neighbors.document_indices)
    assert set(zip(*pair_indices, strict=True)) >= set(zip(*is_required.nonzero(), strict=True))
    assert neighbors.cosines == pytest.approx((query_vectors @ entry_vectors.T)[pair_indices], abs=1e-6)
