"""Reduces texts to the hashes of their word stems."""

import re
from collections.abc import Sequence

import numpy as np

from lexgan.array_types import Int64Array
from lexgan.jit import jit_compile
from lexgan.text.normalization import UInt8Array, normalize_texts
from lexgan.text.ragged_array import RaggedArray

MIN_STEM_LENGTH = 3

_SPACE, _TAB, _NEWLINE = b" \t\n"
_D, _E, _G, _I, _L, _N, _S, _U, _Y = b"degilnsuy"
_HASH_SEED = 0x2545F4914F6CDD1D
_HASH_MULTIPLIER = 0x5851F42D4C957F2D

_CAMEL_CASE_HASHTAG_PATTERN = re.compile(r"#[A-Za-z0-9]*?[a-z][A-Z0-9][A-Za-z0-9]*")
_HASHTAG_WORD_PATTERN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")


def normalize_for_matching(texts: Sequence[str]) -> bytes:
    """Return the normalised batch of `texts`, with hashtags such as `#FakeNews` split into words."""
    return normalize_texts(
        [_CAMEL_CASE_HASHTAG_PATTERN.sub(_split_hashtag, text) if "#" in text else text for text in texts]
    )


def hash_stems(texts: Sequence[str]) -> RaggedArray:
    """Return one row for each of `texts`, with a 64-bit hash for each alphanumeric token."""
    buffer = np.frombuffer(normalize_for_matching(texts), np.uint8)
    return RaggedArray.from_lengths(*_hash_stems(buffer, len(texts)))


def _split_hashtag(hashtag: re.Match[str]) -> str:
    return " " + " ".join(_HASHTAG_WORD_PATTERN.findall(hashtag[0]))


@jit_compile
def _hash_stems(buffer: UInt8Array, text_count: int) -> tuple[Int64Array, Int64Array]:
    """Return the concatenated hashes, and each text's count. The lexicon file stores these hashes."""
    stem_hashes = np.empty(len(buffer) // 2, np.int64)
    row_lengths = np.zeros(text_count, np.int64)
    hash_count = 0
    row = 0
    start = 0
    for end, byte in enumerate(buffer):
        if byte == _SPACE:
            stem_hash = _HASH_SEED
            for index in range(start, _find_stem_end(buffer, start, end)):
                letter = _I if buffer[index] == _Y else buffer[index]  # "baby" and "babies" share a stem.
                stem_hash = (stem_hash ^ letter) * _HASH_MULTIPLIER
            stem_hashes[hash_count] = stem_hash
            hash_count += 1
            row_lengths[row] += 1
        row += byte == _NEWLINE
        if byte in (_SPACE, _TAB, _NEWLINE):
            start = end + 1
    return stem_hashes[:hash_count], row_lengths


@jit_compile
def _find_stem_end(buffer: UInt8Array, start: int, end: int) -> int:
    """Return the end of the word `buffer[start:end]` without its English inflection."""
    min_end = start + MIN_STEM_LENGTH
    if end > min_end and buffer[end - 1] == _S and buffer[end - 2] not in (_S, _U, _I):
        end -= 1
    if end - 3 >= min_end and buffer[end - 3] == _I and buffer[end - 2] == _N and buffer[end - 1] == _G:
        end -= 3
    elif end - 2 >= min_end and buffer[end - 2] == _E and buffer[end - 1] == _D:
        end -= 2
    else:
        return end - (end - 1 > min_end and buffer[end - 1] == _E)
    is_doubled = end > min_end and buffer[end - 1] == buffer[end - 2] and buffer[end - 1] not in (_L, _S)
    return end - is_doubled
