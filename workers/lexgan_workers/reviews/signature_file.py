"""A signature file: a Bloom filter of each text's byte bigrams and trigrams, for substring search."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from lexgan.array_types import BoolArray, Int64Array
from lexgan.jit import jit_compile

SIGNATURE_WORD_COUNT = 16  # A word has 64 bits.
CAPACITY_FACTOR = 1.25

_HASH_MULTIPLIER = 0x9E3779B1
_REMOVED_STORY_ID = 0

type _Signatures = NDArray[np.uint64]  # The shape is (SIGNATURE_WORD_COUNT, text count).


class SignatureFile:
    """The signatures of posts, with their sequence numbers and positive story ids. It is not thread safe."""

    def __init__(self) -> None:
        # Each array has a slot for each post, in order of sequence number, and then spare capacity.
        self._slot_count = 0
        self._post_numbers: Int64Array = np.empty(0, np.int64)
        self._story_ids: Int64Array = np.empty(0, np.int64)
        self._signatures: _Signatures = np.empty((SIGNATURE_WORD_COUNT, 0), np.uint64)

    def add_posts(self, post_numbers: Sequence[int], story_ids: Sequence[int], texts: Sequence[str]) -> None:
        """Append posts with increasing `post_numbers`. An empty text is a candidate for every search."""
        if self._slot_count + len(texts) > len(self._post_numbers):
            self._reallocate_slots(len(texts))
        signatures = _compute_signatures(texts)
        signatures[:, [not text for text in texts]] = ~np.uint64(0)
        slots = slice(self._slot_count, self._slot_count + len(texts))
        self._post_numbers[slots] = post_numbers
        self._story_ids[slots] = story_ids
        self._signatures[:, slots] = signatures
        self._slot_count += len(texts)

    def erase_posts(self, post_numbers: Sequence[int]) -> None:
        """Overwrite the signatures of `post_numbers`, all of which must have been added."""
        slots = self._post_numbers[: self._slot_count].searchsorted(post_numbers)
        self._story_ids[slots] = _REMOVED_STORY_ID
        self._signatures[:, slots] = 0

    def find_candidates(self, terms: Sequence[Sequence[str]]) -> tuple[Int64Array, Int64Array]:
        """Return the story ids and numbers of the posts that may contain a substring of each of `terms`."""
        is_candidate = self._story_ids[: self._slot_count] != _REMOVED_STORY_ID
        for substrings in terms:
            is_candidate &= reduce(np.logical_or, map(self._match_signatures, substrings))
        slots = np.flatnonzero(is_candidate)
        return self._story_ids[slots], self._post_numbers[slots]

    def _match_signatures(self, substring: str) -> BoolArray:
        masks = _compute_signatures([substring])[:, 0]
        is_match = np.ones(self._slot_count, np.bool_)
        for words, mask in zip(self._signatures[:, : self._slot_count], masks, strict=True):
            if mask:
                is_match &= words & mask == mask
        return is_match

    def _reallocate_slots(self, new_post_count: int) -> None:
        """Drop the slots of erased posts, and leave capacity for more than `new_post_count`."""
        kept_slots = np.flatnonzero(self._story_ids[: self._slot_count] != _REMOVED_STORY_ID)
        self._slot_count = len(kept_slots)
        capacity = int((self._slot_count + new_post_count) * CAPACITY_FACTOR)
        padding = (0, capacity - self._slot_count)
        self._post_numbers = np.pad(self._post_numbers[kept_slots], padding)
        self._story_ids = np.pad(self._story_ids[kept_slots], padding)
        signatures = np.zeros((SIGNATURE_WORD_COUNT, capacity), np.uint64)
        for new_words, words in zip(signatures, self._signatures, strict=True):
            new_words[: self._slot_count] = words[kept_slots]
        self._signatures = signatures


def _compute_signatures(texts: Sequence[str]) -> _Signatures:
    encoded_texts = [text.encode() for text in texts]
    lengths = np.array(list(map(len, encoded_texts)), np.int64)
    return _hash_ngrams(np.frombuffer(b"".join(encoded_texts), np.uint8), lengths)


@jit_compile
def _hash_ngrams(buffer: NDArray[np.uint8], lengths: Int64Array) -> _Signatures:
    """Return the signatures of the consecutive texts in `buffer`, which have `lengths`."""
    signatures = np.zeros((len(lengths), SIGNATURE_WORD_COUNT), np.uint64)
    start = 0
    for text_index, length in enumerate(lengths):
        window = 0  # The last three bytes.
        for position in range(length):
            window = (window << 8 | int(buffer[start + position])) & 0xFFFFFF
            for ngram_length in range(2, min(position + 1, 3) + 1):
                ngram = window & ((1 << 8 * ngram_length) - 1)
                bit_index = (ngram * _HASH_MULTIPLIER & 0xFFFFFFFF) * (64 * SIGNATURE_WORD_COUNT) >> 32
                signatures[text_index, bit_index >> 6] |= np.uint64(1) << np.uint64(bit_index & 63)
        start += length
    return signatures.T
