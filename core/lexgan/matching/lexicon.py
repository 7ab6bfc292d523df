"""The lexicon: static word vectors and corpus statistics, by term.

A term is an integer that identifies a content word's stem: its row in the lexicon, or else a larger hash.
The lexicon ships with the library, so that a change of model cannot change a match.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from lexgan.array_types import BoolArray, Float32Array, Int64Array
from lexgan.jit import jit_compile
from lexgan.matching.stems import hash_stems
from lexgan.text.ragged_array import RaggedArray

LEXICON_PATH = Path(__file__).parent / "data" / "lexicon.safetensors"
TERM_COUNT = 2**20 - 3  # Terms are in `range(TERM_COUNT)`.
VECTOR_SCALE = 127  # The Euclidean norm of a stored vector, up to rounding.
MIN_SYNONYM_COSINE = 0.55

_BUCKET_SHIFT = 48  # The remaining bits of a stem hash select its bucket.
_BUCKET_COUNT = 2 ** (64 - _BUCKET_SHIFT)


@dataclass(frozen=True)
class Lexicon:
    """Each field has one row per stem. The last row describes every unknown stem, and its vector is zero.

    Attributes:
        stem_hashes: In ascending order.
        vectors: Shape `[row_count, dimension]`, with norm `VECTOR_SCALE`.
        vector_weights: The norm of the original vector, which grows with the word's importance.
        idf: The inverse document frequency in a general corpus. It is 0 for a stop word.
        name_probabilities: The probability that the word is part of a proper name.
    """

    stem_hashes: Int64Array
    vectors: NDArray[np.int8]
    vector_weights: Float32Array
    idf: Float32Array
    name_probabilities: Float32Array

    def encode(self, texts: Sequence[str]) -> RaggedArray:
        """Return one row of terms for each of `texts`, in order of occurrence and without stop words."""
        stems = hash_stems(texts)
        return RaggedArray(
            *_look_up_terms(stems.values, stems.lengths, self.stem_hashes, self._bucket_starts, self.idf)
        )

    @cached_property
    def _bucket_starts(self) -> NDArray[np.int32]:
        """The first row of each bucket. A binary search of all rows would take a third of `encode`."""
        min_hashes = np.arange(-_BUCKET_COUNT // 2, _BUCKET_COUNT // 2) << _BUCKET_SHIFT
        return self.stem_hashes.searchsorted(min_hashes).astype(np.int32)

    def find_names(self, terms: Int64Array) -> BoolArray:
        """Return a mask of the `terms` that are probably part of a proper name."""
        return self.name_probabilities[self._get_rows(terms)] > 0.5

    def _get_rows(self, terms: Int64Array) -> Int64Array:
        return np.minimum(terms, len(self.stem_hashes) - 1)

    def compute_similarities(self, terms: Int64Array, other_terms: Int64Array) -> Float32Array:
        """Return the cosines of the terms' vectors, with shape `[len(terms), len(other_terms)]`."""
        vectors = self.vectors[self._get_rows(terms)].astype(np.float32)
        other_vectors = self.vectors[self._get_rows(other_terms)].astype(np.float32)
        return np.where(terms[:, None] == other_terms, 1, vectors @ other_vectors.T / VECTOR_SCALE**2)


@cache
def load_lexicon() -> Lexicon:
    return Lexicon(**safetensors.numpy.load(LEXICON_PATH.read_bytes()))


def deduplicate_terms(rows: RaggedArray) -> RaggedArray:
    """Return a contiguous copy of `rows` with only the first occurrence of each term in a row."""
    return RaggedArray.from_lengths(*_deduplicate_rows(rows.values, rows.starts, rows.lengths))


@jit_compile
def _look_up_terms(
    stem_hashes: Int64Array,
    lengths: Int64Array,
    known_hashes: Int64Array,
    bucket_starts: NDArray[np.int32],
    idf: Float32Array,
) -> tuple[Int64Array, Int64Array, Int64Array]:
    """Return the fields of a `RaggedArray` with the terms of each row of `stem_hashes`, except stop words."""
    terms = np.empty(len(stem_hashes), np.int64)
    term_starts = np.empty(len(lengths), np.int64)
    term_counts = np.empty(len(lengths), np.int64)
    start = term_count = 0
    for row, length in enumerate(lengths):
        term_starts[row] = term_count
        for stem_hash in stem_hashes[start : start + length]:
            term = bucket_starts[(stem_hash >> _BUCKET_SHIFT) + _BUCKET_COUNT // 2]
            while known_hashes[term] < stem_hash:  # The last hash is the largest integer.
                term += 1
            if known_hashes[term] != stem_hash:
                terms[term_count] = len(known_hashes) + stem_hash % (TERM_COUNT - len(known_hashes))
                term_count += 1
            elif idf[term]:
                terms[term_count] = term
                term_count += 1
        term_counts[row] = term_count - term_starts[row]
        start += length
    return terms[:term_count], term_starts, term_counts


@jit_compile
def _deduplicate_rows(
    values: Int64Array, starts: Int64Array, lengths: Int64Array
) -> tuple[Int64Array, Int64Array]:
    """Return the distinct values and their count by row. Time is quadratic, so rows must be short."""
    output = np.empty(lengths.sum(), np.int64)
    output_lengths = np.empty(len(starts), np.int64)
    output_size = 0
    for row in range(len(starts)):
        row_start = output_size
        for value in values[starts[row] : starts[row] + lengths[row]]:
            is_new = True
            for index in range(row_start, output_size):
                is_new &= output[index] != value
            output[output_size] = value
            output_size += is_new
        output_lengths[row] = output_size - row_start
    return output[:output_size], output_lengths
