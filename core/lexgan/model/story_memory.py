"""The story memory's interface, and the part of its stored format that all implementations share.

D_classify learns how rumors are worded, and the memory records which stories were rumors. It does not affect
a post that is no more familiar than one from an unseen event, where its predictions would reduce accuracy.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lexgan.array_types import Float64Array, Int64Array
from lexgan.text.ragged_array import RaggedArray, WordRanges
from lexgan.text.tokenizer import WORD_HASH_COUNT


@dataclass(frozen=True)
class StoryMemory(ABC):
    """Adjusts the rumor logits of posts that resemble training posts.

    Attributes:
        entries: The word hashes of each distinct training post.
    """

    entries: RaggedArray

    @abstractmethod
    def compute_logit_shifts(self, word_hashes: RaggedArray) -> Float64Array:
        """Return the value to add to each post's rumor logit. `word_hashes` has one row per post."""

    @abstractmethod
    def compute_shift_drops(self, word_hashes: RaggedArray, deletions: WordRanges) -> Float64Array:
        """Return the decrease in a post's logit shift for each of `deletions`, applied on its own."""

    @classmethod
    @abstractmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray]) -> Self:
        """Restore the output of `to_tensors`.

        Raises:
            KeyError: A tensor is missing.
            RuntimeError: A value is out of range, or the sizes of the tensors are inconsistent.
        """

    def to_tensors(self) -> dict[str, np.ndarray]:
        """Return the fields under the tensor names of the model format, which must not change."""
        return {
            "words": self.entries.values.astype(np.int32),
            "lengths": self.entries.lengths.astype(np.int32),
        }

    @cached_property
    def vocabulary(self) -> Int64Array:
        """The distinct word hashes of `entries`, in ascending order."""
        return np.flatnonzero(np.bincount(self.entries.values))

    @cached_property
    def _word_index_by_hash(self) -> NDArray[np.int32]:
        """Each word hash's index in `vocabulary`, or -1 if no entry contains it."""
        word_indices = np.full(WORD_HASH_COUNT, -1, np.int32)
        word_indices[self.vocabulary] = np.arange(len(self.vocabulary))
        return word_indices


def decode_entries(tensors: Mapping[str, np.ndarray]) -> RaggedArray:
    """Return the entries in `tensors`. Raise RuntimeError if they are invalid or a tensor is not finite."""
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise RuntimeError("the story memory contains NaN or infinity")
    word_hashes = tensors["words"].astype(np.int64)
    entry_lengths = tensors["lengths"].astype(np.int64)
    if (entry_lengths < 0).any():
        raise RuntimeError(f"the story memory has an entry of length {entry_lengths.min()}")
    validate_word_hashes(word_hashes)
    validate_size("word hashes", len(word_hashes), int(entry_lengths.sum()))
    return RaggedArray.from_lengths(word_hashes, entry_lengths)


def validate_word_hashes(word_hashes: Int64Array) -> None:
    if not np.array_equal(word_hashes, word_hashes % WORD_HASH_COUNT):
        raise RuntimeError(f"the story memory has a word hash outside [0, {WORD_HASH_COUNT})")


def validate_size(description: str, size: int, expected_size: int) -> None:
    if size != expected_size:
        raise RuntimeError(f"the story memory has {size} {description}, expected {expected_size}")
