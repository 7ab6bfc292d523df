"""Detection of a file's format from its suffix and first bytes."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice

from lexgan.feeds.columns import ColumnMatcher
from lexgan.feeds.csv_reader import find_header, read_csv_records
from lexgan.feeds.event_stream_reader import OPENING_COMMENT, is_event_stream, read_event_records
from lexgan.feeds.input_stream import UnreadableFileError, is_parquet
from lexgan.feeds.json_reader import (
    ARCHIVE_ASSIGNMENT_PATTERN,
    OBJECT_START_PATTERN,
    read_json_records,
    read_line_records,
    read_schema_prefixed_records,
)
from lexgan.feeds.parquet_reader import read_parquet_records
from lexgan.feeds.records import Record, read_numbered_lines

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")
_ARRAY_START_PATTERN = re.compile(r'\s*+\[\s*+([{"]|\]?\s*+\Z)')
_INDENTED_OBJECT_START_PATTERN = re.compile(r'\s*\{ *(".*[,\[{])?\n(\s*"|\s+\{|\Z)')
_JSON_DOCUMENT_PATTERNS = (_ARRAY_START_PATTERN, _INDENTED_OBJECT_START_PATTERN, ARCHIVE_ASSIGNMENT_PATTERN)
# A Schema Registry prefix with a schema id or a GUID. The lookahead excludes UTF-32.
_SCHEMA_PREFIX_PATTERN = re.compile(rb'\0(?!\0\0.\0\0\0|\0\xfe\xff)\0...|\x01.{16}\s*\{\s*"', re.DOTALL)
# A UTF-16 byte-order mark, a UTF-16 line break, or the interleaved NUL bytes of UTF-16 and binary formats.
_BINARY_START_PATTERN = re.compile(r"[\udcfe\udcff]{2}|.*\n\0|\s*+([^\n\0]*+\0++[^\n\0]){2}")

# Formats whose lines are not posts: each name has its suffixes, and a pattern for the start of its content.
_UNSUPPORTED_FORMATS = {
    "an Avro container": ((".avro",), r"Obj\x01"),
    "XML or HTML": (
        (".xml", ".html", ".htm", ".rss", ".atom"),
        # A post may start with nested formatting tags, so those do not count as a root element.
        r"\s*<(?i:\?xml|!doctype)\b|\s*<(?!(?i:[abipu]|br|em|h\d|span|strong)\b)\w++[^<>]*+>\s*<\w",
    ),
    "JavaScript": (
        (".js", ".mjs"),
        r'\s*(?:var|let|const) +[\w$]+ *= *[\[{]|\s*[\w.$]+ *(?:= *|\()(?:\[\s*)?(?:\{\s*"|\[\n)',
    ),
    "YAML": ((".yaml", ".yml"), r"(?:---\n)?(?:\w+:\n *)?- +\w*[a-z]: .*\n +\w*[a-z]: "),
    "SQL": (
        (".sql",),
        r"(?:--.*\n|/\*.*\n|SET .*\n|DROP .*\n|\n)*+"
        r"(?:(?:CREATE TABLE(?: IF NOT EXISTS)?|INSERT INTO) [^\s(]++\s*(?:\(|VALUES)|BEGIN TRANSACTION)",
    ),
    "a document": ((".pdf", ".rtf"), r"%PDF-\d|\{\\rtf"),
    "an e-mail or web archive": ((".eml", ".mbox", ".warc"), r"WARC/\d"),
    "Python literals": ((), r"""\s*+\[?\s*+\{\s*'\w+': (?:[-\d'"\[{]|None|True|False)"""),
    "JSON whose elements are not objects": ((), r'\s*\[\s*\[\s*(?:[-\d"\[{]|null)'),
}
# A line of indented JSON: a key with the start of a JSON value, or only brackets.
_JSON_FRAGMENT_PATTERN = re.compile(
    r'\s*+(?:"[^"]*" ?: (?:["\[{].*|(?:-?\d[\d.eE+-]*|true|false|null),?\s*)|[\[\]{}]+,?\s*)'
)
_UNKNOWN_HEADER_PATTERN = re.compile(r'"?[A-Za-z_][\w.]*"?([,;\t|])(?:"?[A-Za-z_][\w.]*"?\1?)++')


def create_record_reader(
    stream: io.BufferedReader, suffix: str, column_matcher: ColumnMatcher
) -> Iterator[Record]:
    """Return an iterator of the records in `stream`.

    Raises:
        UnreadableFileError: The format is binary, or structured and unsupported.
    """
    first_bytes = stream.peek()
    if is_parquet(first_bytes, suffix):
        return read_parquet_records(stream, column_matcher)
    if _SCHEMA_PREFIX_PATTERN.match(first_bytes):
        return read_schema_prefixed_records(stream)
    first_text = _open_text_stream(io.BytesIO(first_bytes)).read()
    text_stream = _open_text_stream(stream)
    if _BINARY_START_PATTERN.match(first_text):
        _reject_unsupported_format(first_text, suffix)
        raise UnreadableFileError("it is not UTF-8 text: save it as UTF-8 (in a spreadsheet, as CSV UTF-8)")
    if any(pattern.match(first_text) for pattern in _JSON_DOCUMENT_PATTERNS):
        return read_json_records(text_stream)

    lines = read_numbered_lines(text_stream)
    if first_text == OPENING_COMMENT:  # A live stream can pause after it, so wait for the next line.
        opening_lines = list(islice(lines, 2))
        first_text = "".join(line for _, line in opening_lines)
        lines = chain(opening_lines, lines)
    if suffix not in _TABLE_SUFFIXES and is_event_stream(first_text):
        return read_event_records(lines)
    if suffix in _JSON_SUFFIXES or OBJECT_START_PATTERN.match(first_text):
        return read_line_records(lines, is_json_lines=True)
    _reject_unsupported_format(first_text, suffix)
    is_table_expected = suffix in _TABLE_SUFFIXES and bool(first_text.strip())
    header = find_header(first_text.split("\n"), column_matcher, is_table_expected=is_table_expected)
    if header or is_table_expected or _is_table_with_unknown_columns(first_text):
        return read_csv_records(lines, header, column_matcher)
    if _is_mostly_json_fragments(first_text):
        raise UnreadableFileError("it is indented JSON after other text: remove the text before the JSON")
    return read_line_records(lines, is_json_lines=False)


def _open_text_stream(stream: io.BufferedReader | io.BytesIO) -> io.TextIOWrapper:
    """Decode as UTF-8 and escape invalid bytes, so that only the record that contains them is rejected."""
    return io.TextIOWrapper(stream, "utf-8-sig", errors="surrogateescape")


def _reject_unsupported_format(first_text: str, suffix: str) -> None:
    for format_name, (suffixes, start_pattern) in _UNSUPPORTED_FORMATS.items():
        if suffix in suffixes or re.match(start_pattern, first_text):
            raise UnreadableFileError(f"it is {format_name}: convert it to JSON Lines, CSV or Parquet")


def _is_table_with_unknown_columns(first_text: str) -> bool:
    """Return whether the first line is a list of identifiers, and most later rows have as many cells.

    A row with a space after every delimiter is prose, since the first line has no such space.
    """
    first_line, *other_lines = first_text.split("\n")
    if not (header := _UNKNOWN_HEADER_PATTERN.fullmatch(first_line)):
        return False
    delimiter = header[1]
    column_count = first_line.count(delimiter) + 1
    rows = [cells for cells in csv.reader(other_lines, delimiter=delimiter) if cells]
    matching_count = sum(
        len(cells) == column_count and not all(cell.startswith(" ") for cell in cells[1:]) for cells in rows
    )
    return 2 * matching_count > len(rows)


def _is_mostly_json_fragments(first_text: str) -> bool:
    lines = [line for line in first_text.split("\n") if line.strip()]
    fragment_count = sum(bool(_JSON_FRAGMENT_PATTERN.fullmatch(line)) for line in lines)
    return fragment_count >= 3 and 3 * fragment_count >= len(lines)
