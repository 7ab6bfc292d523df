"""The record type that every format reader yields, and the line reading and encoding that they share."""

from collections.abc import Iterator
from typing import TextIO

import msgspec

from lexgan.feeds.json_parsing import INVALID_UTF8_REASON, MAX_MESSAGE_BYTES, RejectedError

# The number of the line on which a record starts, and its JSON message or the error that rejects it.
type Record = tuple[int, bytes | RejectedError]
type NumberedLine = tuple[int, str]

# One more than the longest valid line with its line break, so that truncation is detectable.
_MAX_READ_CHARACTERS = MAX_MESSAGE_BYTES + 2


def read_numbered_lines(text_stream: TextIO) -> Iterator[NumberedLine]:
    """Yield each line with its 1-based number.

    An oversized line is truncated just past the size limit, so it can be rejected without being buffered.
    """
    line_number = 0
    while line := text_stream.readline(_MAX_READ_CHARACTERS):
        line_number += 1
        last_chunk = line
        while len(last_chunk) > MAX_MESSAGE_BYTES and not last_chunk.endswith("\n"):
            last_chunk = text_stream.readline(_MAX_READ_CHARACTERS)
        yield line_number, line


def restore_bytes(text: str) -> bytes:
    """Return the bytes that `text` was decoded from, including any invalid UTF-8."""
    return text.encode(errors="surrogateescape")


def encode_row(row: dict[str, object]) -> bytes | RejectedError:
    """Return `row` as a JSON message, or a `RejectedError` if a value is not valid UTF-8."""
    try:
        return msgspec.json.encode(row, enc_hook=str)
    except UnicodeEncodeError:
        return RejectedError(f"{INVALID_UTF8_REASON}: save the file as UTF-8")
