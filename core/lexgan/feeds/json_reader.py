"""Splitting of JSON Lines, plain text, JSON arrays and multi-line JSON objects into records."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import count
from typing import BinaryIO, TextIO

from lexgan.feeds.input_stream import UnreadableFileError
from lexgan.feeds.json_parsing import MAX_MESSAGE_BYTES, TOO_LARGE_REASON, RejectedError
from lexgan.feeds.records import NumberedLine, Record, encode_row, restore_bytes
from lexgan.feeds.schema_registry import PREFIX_LENGTH_BY_VERSION, remove_schema_prefix

OBJECT_START_PATTERN = re.compile(r'\s*\{\s*"')
# The JavaScript assignment that precedes the JSON array in each data file of an X archive.
ARCHIVE_ASSIGNMENT_PATTERN = re.compile(r"\s*+(?:window\.YTD|Grailbird\.data)\.[\w.]+ *=\s*+(?=[\[{]|\Z)")

_MAX_CHUNK_CHARACTERS = 1 << 16
# An escape sequence, a quote or one of JSON's structural characters.
_TOKEN_PATTERN = re.compile(r'\\.|["\[\]{},:]')


def read_line_records(lines: Iterable[NumberedLine], *, is_json_lines: bool) -> Iterator[Record]:
    """Yield one record for each non-blank line, or for each of the JSON objects concatenated on it.

    Unless `is_json_lines`, a line is a post's text. A line that starts as a JSON object is still a message,
    so that a banner line does not make a captured stream read as plain text.
    """
    for line_number, line in lines:
        if len(line) > MAX_MESSAGE_BYTES + 1:
            yield line_number, RejectedError(TOO_LARGE_REASON)
        elif content := line.strip():
            if not is_json_lines and not OBJECT_START_PATTERN.match(content):
                yield line_number, encode_row({"text": content})
            elif '}{"' in content:  # API responses have no final line break, so appending joins them.
                yield from ((line_number, raw) for _, raw in read_json_records(io.StringIO(content)))
            else:
                yield line_number, restore_bytes(content)


def read_json_records(text_stream: TextIO) -> Iterator[Record]:
    """Yield each top-level object and each element of a top-level array, regardless of line breaks."""
    splitter = _JsonSplitter()
    while chunk := text_stream.readline(_MAX_CHUNK_CHARACTERS):
        trailing_backslash_count = len(chunk) - len(chunk.rstrip("\\"))
        if trailing_backslash_count % 2:  # Keep an escape sequence within one chunk.
            chunk += text_stream.read(1)
        yield from splitter.split_chunk(chunk)
    yield from splitter.finish_input()


def read_schema_prefixed_records(stream: BinaryIO) -> Iterator[Record]:
    """Yield each line of a topic dump whose values start with a binary Schema Registry prefix.

    Raises:
        UnreadableFileError: The first value is not JSON, so line breaks don't delimit the values.
    """
    for line_number in count(1):
        if not (line := stream.readline(MAX_MESSAGE_BYTES + 2)):
            return
        # The prefix can contain the byte of a line break.
        while len(line) <= PREFIX_LENGTH_BY_VERSION.get(line[0], 0):
            if not (continuation := stream.readline(MAX_MESSAGE_BYTES + 2)):
                break
            line += continuation
        if line_number == 1:
            try:
                remove_schema_prefix(line)
            except RejectedError as error:
                raise UnreadableFileError(error.reason) from None
        last_chunk = line
        while len(last_chunk) > MAX_MESSAGE_BYTES and not last_chunk.endswith(b"\n"):
            last_chunk = stream.readline(MAX_MESSAGE_BYTES + 2)
        if line.strip():
            yield line_number, line.rstrip()


class _JsonSplitter:
    """Finds element boundaries from brackets and strings alone, so a malformed element affects no other."""

    def __init__(self) -> None:
        self._line_number = 1
        self._in_top_level_array = False
        self._in_string = False
        self._previous_token = ""
        # The state of the current element.
        self._start_line_number = 1
        self._fragments: list[str] = []
        self._character_count = 0
        self._depth = 0
        self._opening_bracket = ""

    def split_chunk(self, chunk: str) -> Iterator[Record]:
        """Yield the elements that end in `chunk`, which is at most one line, and buffer the remainder."""
        start_index = 0
        for match in _TOKEN_PATTERN.finditer(chunk):
            token = match[0]
            if token == '"':
                self._in_string = not self._in_string
            elif self._in_string:
                continue
            elif self._depth == 0 and (token in ",]" or (token == "[" and not self._in_top_level_array)):
                yield from self._finish_element(chunk[start_index : match.start()])
                start_index = match.end()
                if token != ",":
                    self._in_top_level_array = token == "["
            elif token in "[{":
                if token == "{" and self._is_after_unclosed_object():
                    yield from self._finish_element(chunk[start_index : match.start()])
                    start_index = match.start()
                if self._depth == 0:
                    self._opening_bracket = token
                self._depth += 1
            elif token in "]}" and self._depth:
                self._depth -= 1
                if self._depth == 0:
                    yield from self._finish_element(chunk[start_index : match.end()])
                    start_index = match.end()
            self._previous_token = token
        self._append_fragment(chunk[start_index:])
        if chunk.endswith("\n"):
            self._line_number += 1
            self._in_string = False  # A JSON string cannot span lines, so recover from an unbalanced quote.

    def finish_input(self) -> Iterator[Record]:
        """Yield the buffered element, or an error if the input ends between the elements of an array."""
        if self._in_top_level_array and not self._character_count:
            reason = "the file ends before its array does: it may be truncated"
            yield self._line_number, RejectedError(reason)
        yield from self._finish_element("")

    def _is_after_unclosed_object(self) -> bool:
        """Return whether a `{` here starts a new element: no key of the current object precedes it."""
        return self._depth == 1 and self._opening_bracket == "{" and self._previous_token != ":"

    def _append_fragment(self, fragment: str) -> None:
        """Add `fragment` to the current element. Text past the size limit is counted but not buffered."""
        if not self._character_count:
            fragment = fragment.lstrip()
            self._start_line_number = self._line_number
        self._character_count += len(fragment)
        if fragment and self._character_count <= MAX_MESSAGE_BYTES:
            self._fragments.append(fragment)

    def _finish_element(self, last_fragment: str) -> Iterator[Record]:
        """Yield the current element unless it is empty, and reset the state for the next one."""
        self._append_fragment(last_fragment)
        if self._character_count > MAX_MESSAGE_BYTES:
            yield self._start_line_number, RejectedError(TOO_LARGE_REASON)
        elif self._character_count:
            element = "".join(self._fragments)
            if not ARCHIVE_ASSIGNMENT_PATTERN.fullmatch(element):
                yield self._start_line_number, restore_bytes(element)
        self._fragments.clear()
        self._character_count = 0
        self._depth = 0
