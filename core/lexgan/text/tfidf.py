"""Sparse TF-IDF vectors over word hashes, with binary term frequencies."""

from typing import NamedTuple

import numpy as np

from lexgan.array_types import BoolArray, Float32Array, Int64Array
from lexgan.jit import jit_compile
from lexgan.text.ragged_array import RaggedArray
from lexgan.text.tokenizer import WORD_HASH_COUNT


class TfidfVectors(NamedTuple):
    """A sparse matrix in CSR layout, with one row per text.

    Row `i` has the distinct `word_hashes[offsets[i] : offsets[i + 1]]`, and the same slice of `weights`.
    """

    offsets: Int64Array
    word_hashes: Int64Array
    weights: Float32Array

    def get_row_indices(self) -> Int64Array:
        """Return the row index of each stored element."""
        return np.arange(len(self.offsets) - 1).repeat(np.diff(self.offsets))

    def filter_elements(self, mask: BoolArray) -> TfidfVectors:
        """Return the stored elements for which `mask` is true, without normalising the rows again."""
        offsets = np.r_[0, mask.cumsum()][self.offsets]
        return TfidfVectors(offsets, self.word_hashes[mask], self.weights[mask])


def compute_tfidf(rows: RaggedArray, idf: Float32Array) -> TfidfVectors:
    """Return an L2-normalised vector for each row of word hashes. `idf` is indexed by word hash."""
    return TfidfVectors(*_compute_tfidf(rows.values, rows.starts, rows.lengths, idf))


def compute_binary_vectors(rows: RaggedArray) -> TfidfVectors:
    """Return an L2-normalised vector for each row of word hashes, with equal weights for its words."""
    return compute_tfidf(rows, np.ones(WORD_HASH_COUNT, np.float32))


def compute_idf(*corpora: RaggedArray) -> Float32Array:
    """Return the smoothed inverse document frequency of every word hash, over all rows of `corpora`."""
    word_hashes = np.concatenate([compute_binary_vectors(corpus).word_hashes for corpus in corpora])
    document_frequencies = np.bincount(word_hashes, minlength=WORD_HASH_COUNT)
    document_count = sum(map(len, corpora))
    return np.asarray(np.log((document_count + 2) / (document_frequencies + 1), dtype=np.float32))


@jit_compile
def _compute_tfidf(
    values: Int64Array, starts: Int64Array, lengths: Int64Array, idf: Float32Array
) -> tuple[Int64Array, Int64Array, Float32Array]:
    """Return the fields of `TfidfVectors`, given those of a `RaggedArray`."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    word_hashes = np.empty(lengths.sum(), np.int64)
    weights = np.empty(len(word_hashes), np.float32)
    # One bit per word hash. Each row clears only the 64-bit blocks that it uses.
    seen_bitset = np.empty(len(idf) // 64 + 1, np.int64)
    for row in range(len(starts)):
        row_hashes = values[starts[row] : starts[row] + lengths[row]]
        row_end = offsets[row]
        squared_norm = 0.0
        for word_hash in row_hashes:
            seen_bitset[word_hash >> 6] = 0
        for word_hash in row_hashes:
            bit = 1 << (word_hash & 63)
            if not seen_bitset[word_hash >> 6] & bit:
                seen_bitset[word_hash >> 6] |= bit
                word_hashes[row_end] = word_hash
                weights[row_end] = idf[word_hash]
                squared_norm += idf[word_hash] ** 2
                row_end += 1
        for index in range(offsets[row], row_end):
            weights[index] /= squared_norm**0.5
        offsets[row + 1] = row_end
    return offsets, word_hashes[: offsets[-1]], weights[: offsets[-1]]
