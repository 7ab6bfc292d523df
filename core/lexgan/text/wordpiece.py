"""WordPiece encoding of normalised text, with typo correction, compiled with Numba.

The hash tables use open addressing with linear probing. A table has shape `[slot_count, 2]`, and each slot
holds a 64-bit key and a piece id.
"""

from collections.abc import Sequence

import numpy as np

from lexgan.array_types import Int64Array
from lexgan.jit import jit_compile
from lexgan.text.normalization import UInt8Array
from lexgan.text.ragged_array import RaggedArray
from lexgan.text.special_pieces import BLANK_ID, UNKNOWN_ID

MAX_WORD_LENGTH = 60  # In characters. A longer word is not split into pieces.
MAX_CORRECTION_PIECES = 12_000  # A typo is corrected only to one of this many most frequent pieces.
MIN_CORRECTABLE_LENGTH = 3
MAX_CORRECTABLE_LENGTH = 20

_SPACE, _TAB, _NEWLINE, _NUMBER_SIGN = b" \t\n#"
_DIGIT_0, _DIGIT_9, _LOWER_A, _LOWER_Z, _UPPER_A, _UPPER_Z = b"09azAZ"

# A key is a multiplicative hash. The seed distinguishes a word-initial piece from a `##` continuation piece.
_INITIAL_SEED = 0x2545F4914F6CDD1D
_CONTINUATION_SEED = 0x1B03738712FAD5C9
_HASH_MULTIPLIER = 0x5851F42D4C957F2D
_KEY_COLUMN = 0
_ID_COLUMN = 1
_MISSING_ID = -1

# Two byte translation tables, because the digit 1 may stand for either `i` or `l`.
_LEETSPEAK_TABLES = np.array(
    [list(bytes.maketrans(b"0134578", letters)) for letters in (b"oieastb", b"oleastb")], np.uint8
)


class WordPieceEncoder:
    """Maps each token to the id of an equal piece, else to a sequence of pieces, else to `UNKNOWN_ID`.

    Args:
        pieces: The vocabulary, most frequent first. A continuation piece starts with `##`.
        correct_typos: Before splitting a token, look for a frequent piece within one edit of it.
    """

    def __init__(self, pieces: Sequence[str], correct_typos: bool) -> None:
        encoded_pieces = [piece.encode(errors="surrogatepass") for piece in pieces]
        self._piece_bytes = np.frombuffer(b"".join(encoded_pieces), np.uint8)
        self._piece_offsets = np.cumsum([0, *map(len, encoded_pieces)])
        correction_piece_count = min(len(pieces), MAX_CORRECTION_PIECES) if correct_typos else 0
        self._piece_table, self._typo_table = _build_tables(
            self._piece_bytes, self._piece_offsets, correction_piece_count
        )

    def encode(self, normalized_batch: bytes) -> RaggedArray:
        """Return one row of piece ids for each text of `normalized_batch`."""
        piece_ids, row_starts, row_lengths = _encode_batch(
            np.frombuffer(normalized_batch, np.uint8),
            self._piece_table,
            self._typo_table,
            self._piece_bytes,
            self._piece_offsets,
            UNKNOWN_ID,
            BLANK_ID,
        )
        return RaggedArray(piece_ids, row_starts, row_lengths)


@jit_compile
def _encode_batch(
    buffer: UInt8Array,
    piece_table: Int64Array,
    typo_table: Int64Array,
    piece_bytes: UInt8Array,
    piece_offsets: Int64Array,
    unknown_id: int,
    blank_id: int,
) -> tuple[Int64Array, Int64Array, Int64Array]:
    """Return the fields of the `RaggedArray` of piece ids, for the normalised batch in `buffer`."""
    piece_ids = np.empty(len(buffer), np.int64)
    row_starts = np.empty(_count_bytes_in_range(buffer, _NEWLINE, _NEWLINE), np.int64)
    row_lengths = np.empty(len(row_starts), np.int64)
    id_count = 0
    row_count = 0
    row_start = 0
    word_start = 0
    key = _INITIAL_SEED
    for index, byte in enumerate(buffer):
        if byte not in (_SPACE, _TAB, _NEWLINE):
            key = (key ^ byte) * _HASH_MULTIPLIER
            continue
        if byte == _NEWLINE:
            row_starts[row_count] = row_start
            row_lengths[row_count] = id_count - row_start
            row_count += 1
            row_start = id_count
        else:
            piece_id = piece_table[_find_slot(piece_table, key), _ID_COLUMN]
            if piece_id == _MISSING_ID:
                piece_id = _correct_typo(buffer[word_start:index], typo_table, piece_bytes, piece_offsets)
            if piece_id != _MISSING_ID:
                piece_ids[id_count] = piece_id
                id_count += 1
            else:
                word = buffer[word_start:index]
                piece_count = _write_shortest_encoding(word, piece_table, piece_ids[id_count:])
                if not piece_count:
                    # A non-ASCII word gets one blank per character. With a single id, the anomaly gate
                    # could not distinguish a Chinese sentence from one emoji.
                    is_non_ascii_word = byte == _SPACE and _count_characters(word) < len(word)
                    piece_count = _count_characters(word) if is_non_ascii_word else 1
                    piece_ids[id_count : id_count + piece_count] = (
                        blank_id if is_non_ascii_word else unknown_id
                    )
                id_count += piece_count
        key = _INITIAL_SEED
        word_start = index + 1
    return piece_ids[:id_count].copy(), row_starts, row_lengths


@jit_compile
def _write_shortest_encoding(word: UInt8Array, piece_table: Int64Array, output_ids: Int64Array) -> int:
    """Write the piece ids of `word` to `output_ids`, and return their count, or 0 if it has no encoding.

    Digits among letters are decoded as leetspeak if that gives fewer pieces.
    """
    if _count_characters(word) > MAX_WORD_LENGTH:
        return 0
    piece_count = _write_word_pieces(word, piece_table, output_ids)
    if piece_count > 1 and 0 < _count_bytes_in_range(word, _DIGIT_0, _DIGIT_9) < len(word):
        decoded_word = np.empty(len(word), np.uint8)
        scratch_ids = np.empty(len(word), np.int64)
        for leetspeak_table in _LEETSPEAK_TABLES:
            for index in range(len(word)):
                decoded_word[index] = leetspeak_table[word[index]]
            has_digits = _count_bytes_in_range(decoded_word, _DIGIT_0, _DIGIT_9) > 0
            if (
                not has_digits
                and 0 < _write_word_pieces(decoded_word, piece_table, scratch_ids) < piece_count
            ):
                piece_count = _write_word_pieces(decoded_word, piece_table, output_ids)
    return piece_count


@jit_compile
def _write_word_pieces(word: UInt8Array, piece_table: Int64Array, output_ids: Int64Array) -> int:
    """Split `word` by greedy longest match into `output_ids`. Return the piece count, or 0 on failure."""
    piece_start = 0
    piece_count = 0
    while piece_start < len(word):
        key = _CONTINUATION_SEED if piece_start else _INITIAL_SEED
        piece_end = piece_start
        for index in range(piece_start, len(word)):
            key = (key ^ word[index]) * _HASH_MULTIPLIER
            piece_id = piece_table[_find_slot(piece_table, key), _ID_COLUMN]
            if piece_id != _MISSING_ID:
                output_ids[piece_count] = piece_id
                piece_end = index + 1
        if piece_end == piece_start:
            return 0
        piece_start = piece_end
        piece_count += 1
    return piece_count


@jit_compile
def _correct_typo(
    word: UInt8Array, typo_table: Int64Array, piece_bytes: UInt8Array, piece_offsets: Int64Array
) -> int:
    """Return the id of the most frequent piece within one edit of `word`, or `_MISSING_ID`.

    This is a symmetric delete search: two words that differ by one edit become equal after at most one
    letter is deleted from each.
    """
    best_id = _MISSING_ID
    if not _is_correctable(word):
        return best_id
    for deleted_index in range(len(word) + 1):
        key = _hash_bytes(_INITIAL_SEED, word, deleted_index)
        piece_id = typo_table[_find_slot(typo_table, key), _ID_COLUMN]
        if piece_id != _MISSING_ID and (best_id == _MISSING_ID or piece_id < best_id):
            piece = piece_bytes[piece_offsets[piece_id] : piece_offsets[piece_id + 1]]
            if _is_within_one_edit(word, piece):
                best_id = piece_id
    return best_id


@jit_compile
def _is_within_one_edit(word: UInt8Array, piece: UInt8Array) -> bool:
    """Return whether they differ by at most one insertion, deletion, substitution or transposition."""
    # Strip the common prefix and the common suffix.
    start = 0
    word_end = len(word)
    piece_end = len(piece)
    while start < min(word_end, piece_end) and word[start] == piece[start]:
        start += 1
    while start < min(word_end, piece_end) and word[word_end - 1] == piece[piece_end - 1]:
        word_end -= 1
        piece_end -= 1
    if word_end == piece_end == start + 2:
        return bool(word[start] == piece[start + 1] and word[start + 1] == piece[start])
    return max(word_end, piece_end) <= start + 1


@jit_compile
def _build_tables(
    piece_bytes: UInt8Array, piece_offsets: Int64Array, correction_piece_count: int
) -> tuple[Int64Array, Int64Array]:
    """Return the piece table and the typo table.

    The typo table holds the first `correction_piece_count` pieces, whole and with each letter deleted.
    """
    piece_table = _create_table(len(piece_offsets))
    typo_table = _create_table(piece_offsets[correction_piece_count] + correction_piece_count)
    for piece_id in range(len(piece_offsets) - 1):
        piece = piece_bytes[piece_offsets[piece_id] : piece_offsets[piece_id + 1]]
        is_continuation = len(piece) > 2 and piece[0] == piece[1] == _NUMBER_SIGN
        if is_continuation:
            key = _hash_bytes(_CONTINUATION_SEED, piece[2:], len(piece))
        else:
            key = _hash_bytes(_INITIAL_SEED, piece, len(piece))
        _insert_if_absent(piece_table, key, piece_id)
        if piece_id < correction_piece_count and _is_correctable(piece):
            for deleted_index in range(len(piece) + 1):
                _insert_if_absent(typo_table, _hash_bytes(_INITIAL_SEED, piece, deleted_index), piece_id)
    return piece_table, typo_table


@jit_compile
def _create_table(max_key_count: int) -> Int64Array:
    """Return an empty table whose slot count is a power of two, for a load factor below one half."""
    slot_count = 1
    while slot_count <= 2 * max_key_count:
        slot_count *= 2
    return np.full((slot_count, 2), _MISSING_ID)


@jit_compile
def _insert_if_absent(table: Int64Array, key: int, piece_id: int) -> None:
    slot = _find_slot(table, key)
    if table[slot, _ID_COLUMN] == _MISSING_ID:
        table[slot, _KEY_COLUMN] = key
        table[slot, _ID_COLUMN] = piece_id


@jit_compile
def _find_slot(table: Int64Array, key: int) -> int:
    """Return the index of the slot that holds `key`, or else of the empty slot where it would go."""
    slot_mask = len(table) - 1
    slot = (key >> 32) & slot_mask
    while table[slot, _KEY_COLUMN] != key and table[slot, _ID_COLUMN] != _MISSING_ID:
        slot = (slot + 1) & slot_mask
    return slot


@jit_compile
def _hash_bytes(seed: int, word: UInt8Array, deleted_index: int) -> int:
    """Return the key of `word` without the byte at `deleted_index`, which may be past the end."""
    key = seed
    for index in range(len(word)):
        if index != deleted_index:
            key = (key ^ word[index]) * _HASH_MULTIPLIER
    return key


@jit_compile
def _is_correctable(word: UInt8Array) -> bool:
    """Return whether `word` has only ASCII letters, and a length that typo correction applies to."""
    lower_case_count = _count_bytes_in_range(word, _LOWER_A, _LOWER_Z)
    upper_case_count = _count_bytes_in_range(word, _UPPER_A, _UPPER_Z)
    has_only_letters = lower_case_count + upper_case_count == len(word)
    return has_only_letters and MIN_CORRECTABLE_LENGTH <= len(word) <= MAX_CORRECTABLE_LENGTH


@jit_compile
def _count_characters(word: UInt8Array) -> int:
    """Return the number of code points: the bytes of `word` that are not UTF-8 continuation bytes."""
    return len(word) - _count_bytes_in_range(word, 0x80, 0xBF)


@jit_compile
def _count_bytes_in_range(word: UInt8Array, min_byte: int, max_byte: int) -> int:
    byte_count = 0
    for byte in word:
        byte_count += min_byte <= byte <= max_byte
    return byte_count
