"""The story memory of format 1 models: a nearest-neighbour vote and a linear model over the whole post."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lexgan.array_types import BoolArray, Float32Array, Float64Array, Int64Array
from lexgan.jit import jit_compile
from lexgan.model.story_memory import StoryMemory, decode_entries, validate_size, validate_word_hashes
from lexgan.text.inverted_index import BASELINE_COSINE, InvertedIndex, compute_neighbor_weights
from lexgan.text.ragged_array import RaggedArray, WordRanges
from lexgan.text.tfidf import compute_idf, compute_tfidf

UNANIMOUS_VOTE_LOGIT = 6.0  # the logit of a unanimous vote of close neighbours
NEUTRAL_PRIOR_WEIGHT = 0.01  # the weight of a virtual neighbour whose vote is 0
MAX_LOGIT_SHIFT = 5.0
LOGIT_GAIN = 1.5  # the slope of the shift in the memory's logit, before it saturates
EVENT_WORD_FAMILIARITY = 0.4  # added to the familiarity of a post that contains an event word
# As the unknown words' fraction of a post crosses this range, the most negative shift rises to 0.
UNKNOWN_FRACTION_RANGE = (0.1, 0.45)
# One copy of a post is scored for each deletion, in batches of about this many words.
DELETION_BATCH_WORDS = 50_000


@dataclass(frozen=True)
class NeighborMemory(StoryMemory):
    """Shifts a post toward the labels of its nearest `entries` by TF-IDF cosine.

    Attributes:
        votes: Each entry's mean label, from -1 for a non-rumor to 1 for a rumor.
        linear_weights: A linear model's weight for each distinct word of `entries`, in hash order, followed
            by its bias.
        event_words: The hashes of the words that identify a training event.
        familiarity_range: The familiarities at which the memory's confidence is 0 and 1. A post's
            familiarity grows with its similarity to `entries`, and if it contains one of `event_words`.
    """

    votes: Float64Array
    linear_weights: Float64Array
    event_words: Int64Array
    familiarity_range: Float64Array

    def compute_logit_shifts(self, word_hashes: RaggedArray) -> Float64Array:
        post_count = len(word_hashes)
        posts = compute_tfidf(word_hashes, self._idf)
        neighbors = self._index.search(posts, BASELINE_COSINE)
        neighbor_weights = compute_neighbor_weights(neighbors.cosines)
        weighted_votes = neighbor_weights * self.votes[neighbors.document_indices]
        weight_totals = np.bincount(neighbors.query_indices, neighbor_weights, post_count)
        vote_totals = np.bincount(neighbors.query_indices, weighted_votes, post_count)
        has_event_word, linear_logits, unknown_fractions = _compute_word_features(
            posts.offsets,
            posts.word_hashes,
            posts.weights,
            self._word_index_by_hash,
            self._event_word_mask,
            self.linear_weights,
        )
        familiarities = np.sqrt(weight_totals) + EVENT_WORD_FAMILIARITY * has_event_word
        confidence_weights = np.interp(familiarities, self.familiarity_range, (0, 1))
        vote_logits = UNANIMOUS_VOTE_LOGIT * vote_totals / (weight_totals + NEUTRAL_PRIOR_WEIGHT)
        memory_logits = linear_logits + vote_logits
        unit_shifts = confidence_weights * np.tanh(LOGIT_GAIN / MAX_LOGIT_SHIFT * memory_logits)
        # Without this bound, appending a few words of a known non-rumor would lower a new rumor's score.
        min_unit_shifts = np.interp(unknown_fractions, UNKNOWN_FRACTION_RANGE, (-1, 0))
        return np.asarray(MAX_LOGIT_SHIFT * np.maximum(unit_shifts, min_unit_shifts))

    def compute_shift_drops(self, word_hashes: RaggedArray, deletions: WordRanges) -> Float64Array:
        """If a post's shift is zero, it is assumed to remain zero after any deletion."""
        shift_drops = self.compute_logit_shifts(word_hashes)[deletions.row_indices]
        deletion_indices = np.flatnonzero(shift_drops)
        if not len(deletion_indices):
            return shift_drops
        word_count = int(word_hashes.lengths[deletions.row_indices[deletion_indices]].sum())
        batch_count = min(word_count // DELETION_BATCH_WORDS + 1, len(deletion_indices))
        for batch_indices in np.array_split(deletion_indices, batch_count):
            row_indices, starts, ends = (field[batch_indices] for field in deletions)
            edited_posts = word_hashes[row_indices].delete_spans(starts, ends - starts)
            shift_drops[batch_indices] -= self.compute_logit_shifts(edited_posts)
        return shift_drops

    @cached_property
    def _idf(self) -> Float32Array:
        """The inverse document frequency of each word hash among `entries`."""
        return compute_idf(self.entries)

    @cached_property
    def _index(self) -> InvertedIndex:
        """The search index over the TF-IDF vectors of `entries`."""
        return InvertedIndex(compute_tfidf(self.entries, self._idf))

    @cached_property
    def _event_word_mask(self) -> BoolArray:
        """Whether each index of `linear_weights` belongs to an event word."""
        return np.isin(np.arange(len(self.linear_weights)), self._word_index_by_hash[self.event_words])

    def to_tensors(self) -> dict[str, np.ndarray]:
        return super().to_tensors() | {
            "votes": self.votes,
            "leanings": self.linear_weights,
            "names": self.event_words,
            "familiar": self.familiarity_range,
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray]) -> Self:
        memory = cls(
            entries=decode_entries(tensors),
            votes=tensors["votes"],
            linear_weights=tensors["leanings"],
            event_words=tensors["names"],
            familiarity_range=tensors["familiar"],
        )
        validate_word_hashes(memory.event_words)
        validate_size("votes", len(memory.votes), len(memory.entries))
        validate_size("linear weights", len(memory.linear_weights), len(memory.vocabulary) + 1)
        return memory


@jit_compile
def _compute_word_features(
    offsets: Int64Array,
    word_hashes: Int64Array,
    tfidf_weights: Float32Array,
    word_index_by_hash: NDArray[np.int32],
    event_word_mask: BoolArray,
    linear_weights: Float64Array,
) -> Float64Array:
    """Return `[3, post_count]` from the fields of the posts' `TfidfVectors`.

    The rows are: 1 if the post contains an event word, the linear model's logit, and the fraction of the
    post's squared norm that is in unknown words.
    """
    post_count = len(offsets) - 1
    features = np.zeros((3, post_count))
    has_event_word = features[0]
    linear_logits = features[1]
    unknown_fractions = features[2]
    for post_index in range(post_count):
        linear_logits[post_index] = linear_weights[-1]
        for position in range(offsets[post_index], offsets[post_index + 1]):
            word_index = word_index_by_hash[word_hashes[position]]
            if word_index < 0:
                unknown_fractions[post_index] += tfidf_weights[position] ** 2
            else:
                has_event_word[post_index] = max(has_event_word[post_index], event_word_mask[word_index])
                linear_logits[post_index] += tfidf_weights[position] * linear_weights[word_index]
    return features
