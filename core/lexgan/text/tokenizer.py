"""The tokenizer, which maps texts to piece ids, story keys, word hashes and word spans."""

from collections.abc import Sequence, Sized
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from lexgan.array_types import BoolArray, Int64Array
from lexgan.jit import jit_compile
from lexgan.text.normalization import normalize_texts, serialize_token_rows
from lexgan.text.normalization_rules import SPACED_WORD_PATTERN
from lexgan.text.ragged_array import RaggedArray
from lexgan.text.story_key import compute_story_keys, extract_story_words
from lexgan.text.wordpiece import WordPieceEncoder

TokenUnit = Literal["word", "letter"]

WORD_HASH_COUNT = 2**20 - 3  # A prime. Word hashes are in `range(WORD_HASH_COUNT)`.


def split_text(text: str, unit: TokenUnit) -> list[str]:
    """Return a post's normalised tokens if `unit` is "word", or a gene sequence's upper-case letters."""
    if unit == "letter":
        return list("".join(text.upper().split()))
    return normalize_texts([text]).decode(errors="surrogatepass").split()


class WordSpans(NamedTuple):
    """The words of a batch of texts, before normalisation.

    Attributes:
        first_word_indices: The index of each text's first word. The other fields have one element per word.
        text_indices: The index of the word's text.
        spaced_words: The word, followed by any whitespace after it.
        starts: The index of the word's first code point in its text.
        piece_ids: The word's pieces.
        is_content: False for a symbol, a link, a mention or `rt`.
    """

    first_word_indices: Int64Array
    text_indices: Int64Array
    spaced_words: list[str]
    starts: Int64Array
    piece_ids: RaggedArray
    is_content: BoolArray

    def compute_text_offsets(self, word_rows: RaggedArray) -> Int64Array:
        """Return where each word starts within its text, given a contiguous array with one row per word."""
        return word_rows.starts - word_rows.starts[self.first_word_indices[self.text_indices]]

    def get_words(self, word_indices: Int64Array) -> tuple[list[str], list[int], list[int]]:
        """Return the words at `word_indices`, and their starts and ends in code points."""
        words = [self.spaced_words[index].rstrip() for index in word_indices.tolist()]
        starts = self.starts[word_indices]
        return words, starts.tolist(), (starts + _get_lengths(words)).tolist()


class Tokenizer:
    """Normalises texts and encodes them with WordPiece.

    Args:
        pieces: The vocabulary, most frequent first. A piece's id is its index.
        unit: "word" for posts, or "letter" for gene sequences.
        correct_typos: Replace an unknown word with a frequent piece that is within one edit of it.
    """

    def __init__(self, pieces: Sequence[str], unit: TokenUnit, correct_typos: bool = False) -> None:
        self.pieces = pieces
        self.unit = unit
        self.correct_typos = correct_typos
        self._encoder = WordPieceEncoder(pieces, correct_typos)
        self._is_continuation = np.array([piece.startswith("##") for piece in pieces])

    def encode(self, texts: Sequence[str]) -> RaggedArray:
        """Return one row of piece ids for each of `texts`."""
        return self._encoder.encode(self._normalize_texts(texts))

    def encode_with_story_keys(self, texts: Sequence[str]) -> tuple[RaggedArray, list[str]]:
        """Return the piece ids and the story keys of `texts`, normalising them only once."""
        normalized_batch = self._normalize_texts(texts)
        return self._encoder.encode(normalized_batch), compute_story_keys(texts, normalized_batch)

    def find_word_spans(self, texts: Sequence[str]) -> WordSpans:
        """Return the span, the text index and the piece ids of every word in `texts`."""
        words_by_text = list(map(SPACED_WORD_PATTERN.findall, texts))
        spaced_words = list(chain.from_iterable(words_by_text))
        word_counts = _get_lengths(words_by_text)
        word_offsets = np.append(0, word_counts.cumsum())
        text_indices = np.arange(len(texts)).repeat(word_counts)
        # A text's spaced words are consecutive, and the last one ends where the text does.
        character_offsets = np.append(0, _get_lengths(spaced_words).cumsum())
        text_starts = character_offsets[word_offsets[1:]] - _get_lengths(texts)
        normalized_words = self._normalize_texts(spaced_words)
        return WordSpans(
            first_word_indices=word_offsets[:-1],
            text_indices=text_indices,
            spaced_words=spaced_words,
            starts=character_offsets[:-1] - text_starts[text_indices],
            piece_ids=self._encoder.encode(normalized_words),
            is_content=_get_lengths(extract_story_words(normalized_words)) > 0,
        )

    def hash_words(self, piece_ids: RaggedArray) -> RaggedArray:
        """Return one hash for each word or symbol: a word-initial piece with its continuation pieces."""
        return RaggedArray(
            *_hash_words(piece_ids.values, piece_ids.starts, piece_ids.lengths, self._is_continuation)
        )

    def hash_content_words(self, piece_ids: RaggedArray) -> RaggedArray:
        """Return the hashes of `hash_words` that `content_word_mask` selects."""
        return self.hash_words(piece_ids).filter_values(self.content_word_mask)

    @cached_property
    def content_word_mask(self) -> BoolArray:
        """A table by word hash that is false for symbols, links, mentions, `rt` and unknown words."""
        normalized_pieces = serialize_token_rows(piece.removeprefix("##").split() for piece in self.pieces)
        story_words = extract_story_words(normalized_pieces)
        non_content_ids = np.flatnonzero([not words for words in story_words])
        mask = np.ones(WORD_HASH_COUNT, np.bool_)
        mask[self._hash_single_pieces(non_content_ids)] = False
        return mask

    def _hash_single_pieces(self, piece_ids: Int64Array) -> Int64Array:
        """Return the hash that each of `piece_ids` has as a whole word."""
        return self.hash_words(RaggedArray.from_lengths(piece_ids, np.ones_like(piece_ids))).values

    def _normalize_texts(self, texts: Sequence[str]) -> bytes:
        if self.unit == "word":
            return normalize_texts(texts)
        return serialize_token_rows(split_text(text, self.unit) for text in texts)


def _get_lengths(items: Sequence[Sized]) -> Int64Array:
    return np.fromiter(map(len, items), np.int64, len(items))


@jit_compile
def _hash_words(
    piece_ids: Int64Array, starts: Int64Array, lengths: Int64Array, is_continuation: BoolArray
) -> tuple[Int64Array, Int64Array, Int64Array]:
    """Return the fields of the `RaggedArray` of word hashes, given those of the piece ids.

    Models store these hashes, so a change to the function is a change to the model format.
    """
    word_hashes = np.zeros(lengths.sum(), np.int64)
    word_counts = np.zeros(len(starts), np.int64)
    word_starts = np.zeros(len(starts), np.int64)
    word_index = -1
    for row in range(len(starts)):
        word_starts[row] = word_index + 1
        for piece_id in piece_ids[starts[row] : starts[row] + lengths[row]]:
            if word_counts[row] == 0 or not is_continuation[piece_id]:
                word_counts[row] += 1
                word_index += 1
            piece_hash = (piece_id * 2_654_435_761 >> 7) * (piece_id + 12_345)
            word_hashes[word_index] = (word_hashes[word_index] + piece_hash) % WORD_HASH_COUNT
    return word_hashes[: word_index + 1], word_starts, word_counts
