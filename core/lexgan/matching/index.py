"""Candidate search: an inverted index over entries, with a bounded cost per query."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lexgan.array_types import Float32Array, Int64Array
from lexgan.jit import jit_compile
from lexgan.matching.entries import EntryGroup
from lexgan.matching.lexicon import TERM_COUNT, Lexicon
from lexgan.text.ragged_array import RaggedArray

MAX_POSTINGS_PER_QUERY = 5000  # A query reads its rarest terms' posting lists, up to this total length.
# Added to the entry count, so that the terms of a small collection do not all count as common.
IDF_SMOOTHING_ENTRY_COUNT = 5000
SCORE_UNITS_PER_IDF = 16  # Scores are accumulated as 16-bit integers, to fit in the processor's cache.

_FILLED_SCORES_PER_POSTING = 32  # Zeroing this many consecutive scores takes as long as one by its index.


class Pairs(NamedTuple):
    """Pairs of a query and an entry, in order of query and then of the entry's group."""

    query_indices: Int64Array
    entry_indices: Int64Array

    def select(self, indices: Int64Array) -> Pairs:
        return Pairs(self.query_indices[indices], self.entry_indices[indices])


class EntryIndex:
    """An immutable index over the concatenation of `groups`.

    Attributes:
        terms: Each entry's terms.
        text_term_counts: The number of each entry's terms that come from its text.
        group_offsets: The index of each group's first entry, and then the entry count.
        idf: Each term's inverse document frequency: the lower of the lexicon's and the collection's.
    """

    def __init__(self, groups: Sequence[EntryGroup], lexicon: Lexicon) -> None:
        self.groups = groups
        self.group_offsets = np.cumsum([0, *(len(group.entries) for group in groups)])
        self.terms = RaggedArray.from_lengths(
            np.concatenate([group.terms.values for group in groups]),
            np.concatenate([group.terms.lengths for group in groups]),
        )
        self.text_term_counts = np.concatenate([group.text_term_counts for group in groups])
        self._posting_offsets, self._postings, self.idf, self._length_factors = _build_index(
            self.terms.values, self.terms.starts, self.terms.lengths, lexicon.idf, TERM_COUNT
        )

    def get_group_indices(self, entry_indices: Int64Array) -> Int64Array:
        return self.group_offsets.searchsorted(entry_indices, "right") - 1

    def search(self, queries: RaggedArray, candidate_count: int, min_shared_idf: float) -> Pairs:
        """Return up to `candidate_count` entries of each group for each row of distinct terms in `queries`.

        A candidate shares terms whose IDF sums to at least `min_shared_idf`. Candidates are ranked by that
        sum, divided by the fourth root of the entry's total IDF.
        """
        query_indices, entry_indices = _search_index(
            queries.values,
            queries.starts,
            queries.lengths,
            self._posting_offsets,
            self._postings,
            self.idf,
            self._length_factors,
            self.group_offsets,
            candidate_count,
            max(int(min_shared_idf * SCORE_UNITS_PER_IDF), 1),
        )
        return Pairs(query_indices, entry_indices)


@jit_compile
def _build_index(
    terms: Int64Array, starts: Int64Array, lengths: Int64Array, lexicon_idf: Float32Array, term_count: int
) -> tuple[NDArray[np.uint32], NDArray[np.uint32], Float32Array, Float32Array]:
    """Return the offsets of the posting lists, the postings, the IDF, and each entry's length factor."""
    offsets = np.zeros(term_count + 1, np.uint32)
    for term in terms:
        offsets[term] += 1
    idf = np.full(term_count, lexicon_idf[-1], np.float32)
    idf[: len(lexicon_idf)] = lexicon_idf
    posting_count = 0
    for term in range(term_count):
        if offsets[term]:
            collection_idf = np.log((len(starts) + IDF_SMOOTHING_ENTRY_COUNT) / offsets[term])
            idf[term] = min(idf[term], collection_idf)
        posting_count += offsets[term]
        offsets[term] = posting_count
    offsets[term_count] = posting_count

    # Each list is filled from its end, which leaves its offset at its start and its newest entry first.
    postings = np.empty(len(terms), np.uint32)
    length_factors = np.empty(len(starts), np.float32)
    for entry in range(len(starts)):
        total_idf = 1.0
        for term in terms[starts[entry] : starts[entry] + lengths[entry]]:
            offsets[term] -= 1
            postings[offsets[term]] = entry
            total_idf += idf[term]
        length_factors[entry] = total_idf**-0.25
    return offsets, postings, idf, length_factors


@jit_compile
def _search_index(
    query_terms: Int64Array,
    query_starts: Int64Array,
    query_lengths: Int64Array,
    offsets: NDArray[np.uint32],
    postings: NDArray[np.uint32],
    idf: Float32Array,
    length_factors: Float32Array,
    group_offsets: Int64Array,
    candidate_count: int,
    min_score: int,
) -> tuple[Int64Array, Int64Array]:
    """Return the fields of `Pairs`."""
    query_indices = np.empty(len(query_starts) * (len(group_offsets) - 1) * candidate_count, np.int64)
    entry_indices = np.empty(len(query_indices), np.int64)
    pair_count = 0
    scores = np.zeros(len(length_factors), np.uint16)
    candidates = np.empty(MAX_POSTINGS_PER_QUERY + 1, np.uint32)
    top_scores = np.empty(candidate_count + 1, np.float32)
    top_entries = np.empty(candidate_count + 1, np.int64)
    for query_index in range(len(query_starts)):
        start = query_starts[query_index]
        terms = query_terms[start : start + query_lengths[query_index]]
        max_score = 0
        for term in terms:
            max_score += int(idf[term] * SCORE_UNITS_PER_IDF) * (offsets[term] < offsets[term + 1])
        if max_score < min_score:
            continue
        read_counts = _allocate_postings(terms, offsets)

        found_count = 0
        for term_index, term in enumerate(terms):
            weight = int(idf[term] * SCORE_UNITS_PER_IDF)
            for entry in postings[offsets[term] : offsets[term] + read_counts[term_index]]:
                old_score = scores[entry]
                scores[entry] = old_score + weight
                # A branchless append: the write is kept only if the score crosses the limit.
                candidates[found_count] = entry
                found_count += (old_score < min_score) & (min_score <= old_score + weight)

        # Keep each group's best candidates by insertion sort. The last slot is scratch space.
        for group in range(len(group_offsets) - 1):
            if group_offsets[group] == group_offsets[group + 1]:
                continue
            top_count = 0
            for entry in candidates[:found_count]:
                if group_offsets[group] <= entry < group_offsets[group + 1]:
                    score = scores[entry] * length_factors[entry]
                    if top_count == candidate_count and score <= top_scores[top_count - 1]:
                        continue
                    slot = top_count
                    while slot and top_scores[slot - 1] < score:
                        top_scores[slot] = top_scores[slot - 1]
                        top_entries[slot] = top_entries[slot - 1]
                        slot -= 1
                    top_scores[slot] = score
                    top_entries[slot] = entry
                    top_count = min(top_count + 1, candidate_count)
            for slot in range(top_count):
                query_indices[pair_count] = query_index
                entry_indices[pair_count] = top_entries[slot]
                pair_count += 1

        if len(scores) < _FILLED_SCORES_PER_POSTING * read_counts.sum():
            scores.fill(0)
        else:
            for term_index, term in enumerate(terms):
                for entry in postings[offsets[term] : offsets[term] + read_counts[term_index]]:
                    scores[entry] = 0
    return query_indices[:pair_count], entry_indices[:pair_count]


@jit_compile
def _allocate_postings(terms: Int64Array, offsets: NDArray[np.uint32]) -> Int64Array:
    """Return how many postings to read for each of `terms`, giving the budget to the shortest lists first."""
    read_counts = np.empty(len(terms), np.int64)
    for index, term in enumerate(terms):
        read_counts[index] = offsets[term + 1] - offsets[term]
    excess = read_counts.sum() - MAX_POSTINGS_PER_QUERY
    while excess > 0:
        longest_index = read_counts.argmax()
        removed_count = min(read_counts[longest_index], excess)
        read_counts[longest_index] -= removed_count
        excess -= removed_count
    return read_counts
