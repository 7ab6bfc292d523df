"""Fast normalisation of a batch of texts into one UTF-8 buffer, called a normalised batch.

In a normalised batch, a space terminates each alphanumeric token, a tab each symbol and a newline each text.
`normalization_rules.normalize_text` defines the tokens. Most chunks (the substrings between whitespace) are
ASCII, common punctuation and emoji, and a compiled fast path gives the same tokens for those.
"""

from collections.abc import Iterable
from functools import cache
from itertools import chain
from string import ascii_letters, digits

import numpy as np
import regex
from numpy.typing import NDArray

from lexgan.array_types import Int64Array
from lexgan.jit import jit_compile
from lexgan.text.normalization_rules import normalize_text

type UInt8Array = NDArray[np.uint8]

_SPACE, _TAB, _NEWLINE, _UNDERSCORE, _AT_SIGN, _FULL_STOP, _COLON, _SLASH, _LETTER_U = b" \t\n_@.:/u"
_AMPERSAND, _LETTER_L, _LETTER_G, _LETTER_Q = b"&lgq"
_LOWER_CASE_BIT = 0x20  # Set in lower-case ASCII letters, and also in digits.
# Neither of these bytes occurs in UTF-8.
_SLOW_CHUNK_DELIMITER = 0xFE
_TEXT_TERMINATOR = 0xFF

_WHITESPACE, _ALPHANUMERIC, _SYMBOL, _NON_ASCII = range(4)
_BYTE_CLASSES = np.where(np.arange(256) < 128, _SYMBOL, _NON_ASCII).astype(np.uint8)
_BYTE_CLASSES[[code for code in range(128) if chr(code).isspace()]] = _WHITESPACE
_BYTE_CLASSES[_TEXT_TERMINATOR] = _WHITESPACE
_BYTE_CLASSES[list((ascii_letters + digits).encode())] = _ALPHANUMERIC

_HTTP_PREFIX = np.array(list(b"http://"))
_HTTPS_PREFIX = np.array(list(b"https://"))
_WWW_SUFFIX = np.array(list(b"ww."))
_AMPERSAND_ENTITY = np.array(list(b"&amp;"))

# The fast path handles the symbols of these blocks: Latin-1, punctuation, currencies, dingbats and emoji.
_SYMBOL_BLOCKS = ((0xA1, 0xBF), (0x2010, 0x20BF), (0x2600, 0x27BF), (0x1F1E6, 0x1F6FF), (0x1F900, 0x1FAFF))
_SYMBOL_PATTERN = regex.compile(r"(?!\w)[\p{P}\p{S}]")
_EMOJI_MARKS = (0x200D, 0xFE0F)  # The zero-width joiner and the emoji variation selector.
# The values of the symbol table that are not tokens.
_SLOW_CHARACTER = 0
_EMOJI_MARK = -1


def normalize_texts(texts: Iterable[str]) -> bytes:
    """Return the normalised batch of `texts`."""
    encoded_texts = [text.encode("utf-8", "surrogatepass") for text in texts]
    input_buffer = np.frombuffer(bytes([_TEXT_TERMINATOR]).join([*encoded_texts, b""]), np.uint8)
    fast_path_output = _normalize_simple_chunks(input_buffer, _build_symbol_table()).tobytes()
    if _SLOW_CHUNK_DELIMITER not in fast_path_output:
        return fast_path_output
    # Even segments are normalised already, and odd segments are chunks for the slow path.
    segments = fast_path_output.split(bytes([_SLOW_CHUNK_DELIMITER]))
    slow_chunks = segments[1::2]
    # This cache is local, because a longer-lived one would keep the words of deleted posts.
    normalized_chunks = {chunk: _normalize_chunk(chunk) for chunk in set(slow_chunks)}
    segments[1::2] = [normalized_chunks[chunk] for chunk in slow_chunks]
    return b"".join(segments)


def serialize_token_rows(token_rows: Iterable[Iterable[str]]) -> bytes:
    """Return the normalised batch of texts that are already split into tokens, one row per text."""
    return b"".join([_serialize_tokens(tokens) + b"\n" for tokens in token_rows])


def _serialize_tokens(tokens: Iterable[str]) -> bytes:
    terminated_tokens = [token + (" " if token.isalnum() else "\t") for token in tokens]
    return "".join(terminated_tokens).encode(errors="surrogatepass")


def _normalize_chunk(chunk: bytes) -> bytes:
    return _serialize_tokens(normalize_text(chunk.decode(errors="surrogatepass")))


@cache
def _build_symbol_table() -> Int64Array:
    """Return, by code point, a non-ASCII symbol's serialised tokens as a little-endian integer."""
    symbol_table = np.full(max(map(max, _SYMBOL_BLOCKS)) + 1, _SLOW_CHARACTER)
    code_points = chain.from_iterable(range(first, last + 1) for first, last in _SYMBOL_BLOCKS)
    for symbol in _SYMBOL_PATTERN.findall("".join(map(chr, code_points))):
        tokens = _normalize_chunk(symbol.encode())
        # The tokens must fit in one integer, and in an output buffer of twice the input's size.
        if len(tokens) <= min(symbol_table.itemsize - 1, 2 * len(symbol.encode())):
            symbol_table[ord(symbol)] = int.from_bytes(tokens, "little")
    symbol_table[list(_EMOJI_MARKS)] = _EMOJI_MARK
    return symbol_table


@jit_compile
def _normalize_simple_chunks(buffer: UInt8Array, symbol_table: Int64Array) -> UInt8Array:
    """Normalise the simple chunks of `buffer`, and copy each other one between `_SLOW_CHUNK_DELIMITER`s."""
    output = np.empty(2 * len(buffer), np.uint8)
    output_size = 0
    index = 0
    while index < len(buffer):
        # Write the chunk's tokens, and overwrite them afterwards if it proves not to be simple.
        chunk_start = index
        chunk_output_start = output_size
        is_complex = False
        may_have_address = False  # A link, or a mention in another form than `@name`.
        has_at_sign = False
        has_full_stop = False
        while _BYTE_CLASSES[buffer[index]] != _WHITESPACE:
            byte = buffer[index]
            if _BYTE_CLASSES[byte] == _ALPHANUMERIC:
                while _BYTE_CLASSES[buffer[index]] == _ALPHANUMERIC:
                    output[output_size] = buffer[index] | _LOWER_CASE_BIT
                    output_size += 1
                    index += 1
                output[output_size] = _SPACE
                output_size += 1
            elif _BYTE_CLASSES[byte] == _NON_ASCII:
                code_point, index = _decode_character(buffer, index)
                tokens = symbol_table[code_point] if code_point < len(symbol_table) else _SLOW_CHARACTER
                # A mark has no token, but it can continue a word or a user name.
                may_be_in_word = has_at_sign or _BYTE_CLASSES[buffer[index]] == _ALPHANUMERIC
                is_complex |= tokens == _SLOW_CHARACTER or (tokens == _EMOJI_MARK and may_be_in_word)
                while tokens > 0:
                    output[output_size] = tokens & 0xFF
                    output_size += 1
                    tokens >>= 8
            else:
                output[output_size] = byte
                output[output_size + 1] = _TAB
                output_size += 2
                previous_byte = buffer[max(index - 1, chunk_start)]
                index += 1
                if byte == _SLASH:
                    may_have_address |= has_full_stop or previous_byte in (_COLON, _LETTER_U)
                elif byte == _FULL_STOP:
                    has_full_stop = True
                    may_have_address |= has_at_sign and _BYTE_CLASSES[buffer[index]] == _ALPHANUMERIC
                    may_have_address |= _matches_at(_WWW_SUFFIX, buffer, max(index - 3, chunk_start), True)
                elif byte == _AT_SIGN:  # Skip the user name of a mention.
                    has_at_sign = True
                    while _BYTE_CLASSES[buffer[index]] == _ALPHANUMERIC or buffer[index] == _UNDERSCORE:
                        index += 1
                elif byte == _AMPERSAND:
                    is_complex |= buffer[index] in (_LETTER_L, _LETTER_G, _LETTER_Q)  # Another entity.
                    if _matches_at(_AMPERSAND_ENTITY, buffer, index - 1, False):
                        index += len(_AMPERSAND_ENTITY) - 1
        if may_have_address and not is_complex and _starts_with_scheme(buffer, chunk_start):
            # The first four letters of the link are its placeholder.
            output_size = chunk_output_start + len("http ")
            output[output_size - 1] = _SPACE
        elif may_have_address or is_complex:
            output_size = _write_slow_chunk(buffer, chunk_start, index, output, chunk_output_start)
        if buffer[index] == _TEXT_TERMINATOR:
            output[output_size] = _NEWLINE
            output_size += 1
        index += 1
    return output[:output_size]


@jit_compile
def _decode_character(buffer: UInt8Array, start: int) -> tuple[int, int]:
    """Return the code point of the multi-byte UTF-8 sequence at `start`, and the index after it."""
    byte_count = 2 + (buffer[start] >= 0xE0) + (buffer[start] >= 0xF0)
    code_point = buffer[start] & (0x7F >> byte_count)
    for index in range(start + 1, start + byte_count):
        code_point = code_point << 6 | buffer[index] & 0x3F
    return code_point, start + byte_count


@jit_compile
def _starts_with_scheme(buffer: UInt8Array, start: int) -> bool:
    return _matches_at(_HTTP_PREFIX, buffer, start, True) or _matches_at(_HTTPS_PREFIX, buffer, start, True)


@jit_compile
def _matches_at(pattern: Int64Array, buffer: UInt8Array, start: int, ignore_case: bool) -> bool:
    """Return whether the lower-case `pattern` occurs at `start`.

    No bounds check is needed, because `buffer` ends with `_TEXT_TERMINATOR`, which matches no pattern.
    """
    for index in range(len(pattern)):
        byte = buffer[start + index]
        if ignore_case and _BYTE_CLASSES[byte] == _ALPHANUMERIC:
            byte |= _LOWER_CASE_BIT
        if byte != pattern[index]:
            return False
    return True


@jit_compile
def _write_slow_chunk(buffer: UInt8Array, start: int, end: int, output: UInt8Array, output_size: int) -> int:
    """Append `buffer[start:end]` to `output` between two delimiters, and return the new `output_size`."""
    output[output_size] = _SLOW_CHUNK_DELIMITER
    output_size += 1
    for index in range(start, end):
        output[output_size] = buffer[index]
        output_size += 1
    output[output_size] = _SLOW_CHUNK_DELIMITER
    return output_size + 1
