"""The matcher: a cascade from candidate search to the scope rules."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from lexgan.array_types import Float64Array, Int64Array
from lexgan.matching.coefficients import Coefficients, Stage, load_coefficients
from lexgan.matching.denial import is_denial
from lexgan.matching.entries import Entry, EntryGroup
from lexgan.matching.index import EntryIndex, Pairs
from lexgan.matching.lexical_features import DENSITY_CANDIDATE_COUNT, compute_lexical_features
from lexgan.matching.lexicon import deduplicate_terms, load_lexicon
from lexgan.matching.name_overlap import shares_only_names
from lexgan.matching.reranker import Reranker
from lexgan.matching.semantic_features import compute_semantic_features
from lexgan.text.ragged_array import RaggedArray

WINDOW_TERMS = 48  # A longer post is matched in overlapping windows.
MIN_SHARED_IDF = 11.0
MAX_CHECKED_PAIRS = 16  # For each post. `is_in_scope` reads all of it, so this keeps the time linear.
MAX_RERANKED_ENTRIES = 10  # For each post.
# A longer post says more besides the claim, which lowers its similarity.
RERANKING_FEATURE_NAMES = ("static_logit", "similarity", "log_post_term_count")


class ScoredPairs(NamedTuple):
    """Each field has one element per pair. A margin is a logit minus its threshold."""

    post_indices: Int64Array
    entry_indices: Int64Array
    logits: Float64Array
    margins: Float64Array

    def select(self, indices: Int64Array) -> ScoredPairs:
        return ScoredPairs(
            self.post_indices[indices],
            self.entry_indices[indices],
            self.logits[indices],
            self.margins[indices],
        )

    def sort(self) -> ScoredPairs:
        """Return the pairs in order of post, then of descending margin, and then the last entry first."""
        return self.select(np.lexsort((-self.entry_indices, -self.margins, self.post_indices)))

    def truncate(self, max_count: int) -> ScoredPairs:
        """Return the first `max_count` pairs of each post. The pairs must be sorted."""
        ranks = np.arange(len(self.post_indices)) - self.post_indices.searchsorted(self.post_indices)
        return self.select(np.flatnonzero(ranks < max_count))


_NO_PAIRS = ScoredPairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0))


class EntryMatch(NamedTuple):
    """A matched entry, its index in its group, and a score from 0.5 at the threshold to 1."""

    entry: Entry
    entry_index: int
    is_rumor: bool
    score: float


def encode_windows(texts: Sequence[str]) -> tuple[RaggedArray, Int64Array]:
    """Return the distinct terms of each window of `texts`, and the index of each window's text."""
    windows, text_indices = load_lexicon().encode(texts).split_windows(WINDOW_TERMS)
    return deduplicate_terms(windows), text_indices


def is_in_scope(text: str, entry: Entry) -> bool:
    """Return whether a post that resembles `entry` asserts it."""
    return not shares_only_names(text, entry) and not is_denial(text, entry.text)


class Matcher:
    """Finds the entries that posts repeat. It is immutable, and a result never depends on its batch."""

    def __init__(
        self,
        groups: Sequence[EntryGroup],
        reranker: Reranker | None = None,
        coefficients: Coefficients | None = None,
    ) -> None:
        self._lexicon = load_lexicon()
        self._coefficients = coefficients or load_coefficients()
        self._reranker = reranker
        self.entries = [entry for group in groups for entry in group.entries]
        self._is_rumor = np.concatenate([group.is_rumor for group in groups])
        self.index = EntryIndex(groups, self._lexicon)
        self._screening_thresholds = self._compute_thresholds(self._coefficients.screening)
        self._static_thresholds = self._compute_thresholds(self._coefficients.static)
        self._reranking_thresholds = self._compute_thresholds(self._coefficients.reranking)

    def find_matches(self, texts: Sequence[str], story_keys: Sequence[str]) -> list[dict[int, EntryMatch]]:
        """Return, for each group, the best entry that each matched text repeats, by the text's index.

        An entry with the text's story key always matches, in any language. Other matches are omitted for
        a text that resembles no rumor.
        """
        matches_by_group = [_find_reposts(group, story_keys) for group in self.index.groups]
        if not len(self.index.terms.values) or not len((pairs := self.score_pairs(texts)).post_indices):
            return matches_by_group
        pairs = pairs.truncate(MAX_CHECKED_PAIRS)
        has_rumor = np.bincount(pairs.post_indices, self._is_rumor[pairs.entry_indices]) > 0
        pairs = pairs.select(np.flatnonzero(has_rumor[pairs.post_indices]))
        is_in_scope_cached = cache(is_in_scope)  # Several windows of a post can match one entry.
        for post_index, entry_index, group_index, margin in zip(
            pairs.post_indices.tolist(),
            pairs.entry_indices.tolist(),
            self.index.get_group_indices(pairs.entry_indices).tolist(),
            pairs.margins.tolist(),
            strict=True,
        ):
            matches = matches_by_group[group_index]
            entry = self.entries[entry_index]
            if post_index not in matches and is_in_scope_cached(texts[post_index], entry):
                index_in_group = entry_index - int(self.index.group_offsets[group_index])
                is_rumor = bool(self._is_rumor[entry_index])
                matches[post_index] = EntryMatch(entry, index_in_group, is_rumor, 1 / (1 + math.exp(-margin)))
        return matches_by_group

    def score_pairs(self, texts: Sequence[str]) -> ScoredPairs:
        """Return the sorted pairs that pass every stage. `is_in_scope` has not been applied."""
        if not self._reranker:
            return self.score_static_pairs(texts, min_margin=0)
        pairs = self.score_static_pairs(texts, -self._coefficients.reranking_margin)
        pairs = self._rerank_pairs(texts, pairs.truncate(MAX_RERANKED_ENTRIES))
        return pairs.select(np.flatnonzero(pairs.margins > 0))

    def score_static_pairs(self, texts: Sequence[str], min_margin: float) -> ScoredPairs:
        """Return the sorted pairs that pass the screening and whose static margin exceeds `min_margin`."""
        windows, post_indices = encode_windows(texts)
        pairs = self.index.search(windows, DENSITY_CANDIDATE_COUNT, MIN_SHARED_IDF)
        if not len(pairs.query_indices):  # A batch of one post usually ends here, or after the screening.
            return _NO_PAIRS
        lexical_features = compute_lexical_features(windows, pairs, self.index, self._lexicon)
        screening_logits = self._coefficients.screening.compute_logits(lexical_features)
        thresholds = self._screening_thresholds[self.index.get_group_indices(pairs.entry_indices)]
        screened_indices = np.flatnonzero(screening_logits > thresholds)
        if not len(screened_indices):
            return _NO_PAIRS

        pairs = pairs.select(screened_indices)
        semantic_features = compute_semantic_features(windows, pairs, self.index, self._lexicon)
        features = np.hstack([lexical_features[screened_indices], semantic_features])
        scored_pairs = self._apply_static_stage(post_indices, pairs, features)
        return scored_pairs.select(np.flatnonzero(scored_pairs.margins > min_margin)).sort()

    def rank_entries(self, texts: Sequence[str], candidate_count: int) -> ScoredPairs:
        """Return the sorted pairs of `candidate_count` candidates per window, without any threshold."""
        windows, post_indices = encode_windows(texts)
        pairs = self.index.search(windows, candidate_count, min_shared_idf=0)
        lexical_features = compute_lexical_features(windows, pairs, self.index, self._lexicon)
        semantic_features = compute_semantic_features(windows, pairs, self.index, self._lexicon)
        scored_pairs = self._apply_static_stage(
            post_indices, pairs, np.hstack([lexical_features, semantic_features])
        )
        scored_pairs = scored_pairs.sort()
        return (
            self._rerank_pairs(texts, scored_pairs.truncate(MAX_RERANKED_ENTRIES))
            if self._reranker
            else scored_pairs
        )

    def compute_reranking_features(self, texts: Sequence[str], pairs: ScoredPairs) -> Float64Array:
        """Return the columns of `RERANKING_FEATURE_NAMES` for the sorted `pairs`."""
        assert self._reranker
        similarities: list[float] = []
        index_pairs = zip(pairs.post_indices.tolist(), pairs.entry_indices.tolist(), strict=True)
        for post_index, post_pairs in groupby(index_pairs, key=lambda pair: pair[0]):
            entry_texts = [self.entries[entry_index].full_text for _, entry_index in post_pairs]
            similarities.extend(self._reranker.compute_similarities(texts[post_index], entry_texts))
        term_counts = self._lexicon.encode([texts[index] for index in pairs.post_indices]).lengths
        return np.column_stack([pairs.logits, similarities, np.log(term_counts.clip(1, WINDOW_TERMS))])

    def _rerank_pairs(self, texts: Sequence[str], pairs: ScoredPairs) -> ScoredPairs:
        logits = self._coefficients.reranking.compute_logits(self.compute_reranking_features(texts, pairs))
        margins = logits - self._reranking_thresholds[self.index.get_group_indices(pairs.entry_indices)]
        return pairs._replace(logits=logits, margins=margins).sort()

    def _apply_static_stage(
        self, post_indices: Int64Array, pairs: Pairs, features: Float64Array
    ) -> ScoredPairs:
        """`post_indices` has the post of each window."""
        logits = self._coefficients.static.compute_logits(features)
        margins = logits - self._static_thresholds[self.index.get_group_indices(pairs.entry_indices)]
        return ScoredPairs(post_indices[pairs.query_indices], pairs.entry_indices, logits, margins)

    def _compute_thresholds(self, stage: Stage) -> Float64Array:
        return np.array([stage.compute_threshold(len(group.entries)) for group in self.index.groups])


def _find_reposts(group: EntryGroup, story_keys: Sequence[str]) -> dict[int, EntryMatch]:
    if not group.entries:
        return {}
    return {
        post_index: EntryMatch(
            group.entries[entry_index], entry_index, bool(group.is_rumor[entry_index]), 1.0
        )
        for post_index, entry_index in enumerate(map(group.index_by_story.get, story_keys))
        if entry_index is not None
    }
