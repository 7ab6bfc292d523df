"""Header detection for CSV and TSV files, and conversion of their rows into JSON messages."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lexgan.feeds.columns import ColumnMatcher
from lexgan.feeds.input_stream import UnreadableFileError
from lexgan.feeds.json_parsing import MAX_MESSAGE_BYTES, TOO_LARGE_REASON, RejectedError
from lexgan.feeds.records import NumberedLine, Record, encode_row
from lexgan.feeds.twarc_csv import is_twarc_header, restore_twarc_post

_MAX_HEADER_LINE_NUMBER = 30
# The unit separator does not occur in text, so it parses a line as a single column.
_SINGLE_COLUMN_DELIMITER = "\x1f"
_DELIMITERS = (_SINGLE_COLUMN_DELIMITER, ",", ";", "\t", "|")
# Scientific notation, or a long integer that was formatted as a float.
_ROUNDED_NUMBER_PATTERN = re.compile(r"\d[.,]\d+[eE]\+?\d+|\d[eE]\+\d+|\d{16,}[.,]0+")


@dataclass(frozen=True)
class Header:
    """A table's header row and the dialect inferred from it. `line_number` is 1-based."""

    line_number: int
    delimiter: str
    has_space_after_delimiter: bool
    column_names: list[str]

    @cached_property
    def is_twarc(self) -> bool:
        return is_twarc_header(self.column_names)


def find_header(
    first_lines: list[str], column_matcher: ColumnMatcher, *, is_table_expected: bool
) -> Header | None:
    """Return the first row of `first_lines` with the most known columns. The rows above it are a title.

    Unless `is_table_expected`, a row also needs evidence that it is a header, so that a sentence such as
    "Call, text, or write" is not mistaken for one.
    """
    best_header = None
    best_known_count = 0
    for header in _generate_header_candidates(first_lines, column_matcher):
        known_count = len(set(column_matcher.filter_known_names(header.column_names)))
        if known_count <= best_known_count:
            continue
        if is_table_expected or known_count > 1 or _is_plausible_header(header, first_lines, column_matcher):
            best_header = header
            best_known_count = known_count
    return best_header


def _generate_header_candidates(first_lines: list[str], column_matcher: ColumnMatcher) -> Iterator[Header]:
    """Yield every line that may be the header, parsed with every delimiter."""
    for line_number, line in enumerate(first_lines[:_MAX_HEADER_LINE_NUMBER], 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            column_names = [column_matcher.resolve_name(cell) for cell in cells]
            yield Header(line_number, delimiter, f"{delimiter} " in line, column_names)


def _is_plausible_header(header: Header, first_lines: list[str], column_matcher: ColumnMatcher) -> bool:
    """Return whether a row with only one known column is likely to be a header and not prose."""
    has_label_column = "label" in map(str.casefold, header.column_names)
    if has_label_column and column_matcher.has_text_column(header.column_names):
        return True
    if header.line_number == 1 and not header.has_space_after_delimiter:
        return True
    return _matches_most_row_widths(header, first_lines)


def _matches_most_row_widths(header: Header, first_lines: list[str]) -> bool:
    """Return whether `header` and the equally wide rows below it are at least half of `first_lines`."""
    column_count = len(header.column_names)
    title_lines = first_lines[: header.line_number - 1]
    rows = _create_csv_reader(first_lines[header.line_number :], header, strict=False)
    row_widths = [len(cells) for cells in rows if cells]
    matching_count = row_widths.count(column_count)
    title_count = sum(bool(line.strip()) for line in title_lines)
    other_count = len(row_widths) - matching_count + title_count
    return column_count > 1 and matching_count > 0 and matching_count + 1 >= other_count


def read_csv_records(
    lines: Iterator[NumberedLine], header: Header | None, column_matcher: ColumnMatcher
) -> Iterator[Record]:
    """Yield a record for each row below `header`, except blank rows and repeated headers.

    Raises:
        UnreadableFileError: `header` is None, lacks a required column or duplicates one.
    """
    if header is None or not column_matcher.has_text_column(header.column_names):
        text_column_names = ", ".join(sorted(column_matcher.text_paths))
        raise UnreadableFileError(
            f"no header in its first {_MAX_HEADER_LINE_NUMBER} lines names a text column "
            f"({text_column_names}): rename the column, or set `text_path` to its name"
        )
    column_matcher.validate_names(header.column_names)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_MESSAGE_BYTES))
    for _ in range(header.line_number):
        next(lines)
    for line_number, cells in _parse_rows(lines, header):
        if isinstance(cells, RejectedError):
            yield line_number, cells
        elif any(map(str.strip, cells)) and not _is_repeated_header(cells, header, column_matcher):
            yield line_number, _encode_cells(cells, header, column_matcher)


def _is_repeated_header(cells: list[str], header: Header, column_matcher: ColumnMatcher) -> bool:
    """Detect the header of a concatenated file. In a single-column table, such a row may be a post."""
    column_count = len(header.column_names)
    if column_count == 1 or len(cells) != column_count:
        return False
    return all(
        column_matcher.resolve_name(cell.lstrip("\ufeff")) == column_name
        for cell, column_name in zip(cells, header.column_names, strict=True)
    )


def _encode_cells(cells: list[str], header: Header, column_matcher: ColumnMatcher) -> bytes | RejectedError:
    """Return the JSON message for one row, or the error that rejects the row."""
    column_count = len(header.column_names)
    has_extra_cells = any(map(str.strip, cells[column_count:]))
    has_missing_cells = any(header.column_names[len(cells) :])
    if has_extra_cells or has_missing_cells:
        return RejectedError(
            f"the header has {column_count} cells and this row has {len(cells)}: check its quoting"
        )
    row: dict[str, Any] = dict(zip(header.column_names, cells, strict=False))
    if id_column := next((name for name in column_matcher.id_paths if row.get(name)), None):
        post_id = row[id_column].strip()
        if _ROUNDED_NUMBER_PATTERN.fullmatch(post_id):
            return RejectedError("a spreadsheet has rounded the id: export that column as text, or remove it")
        integer_part = post_id.removesuffix(".0")
        row[id_column] = integer_part if integer_part.isdecimal() else post_id
    return encode_row(restore_twarc_post(row) if header.is_twarc else row)


def _parse_rows(
    lines: Iterator[NumberedLine], header: Header
) -> Iterator[tuple[int, list[str] | RejectedError]]:
    """Yield the first line number of each row, with its cells or the error that rejects it.

    An unbalanced quote makes the parser consume the following lines. After a parse error, those lines are
    therefore parsed again, each as a separate row.
    """
    row_lines: list[NumberedLine] = []  # The lines that the parser has consumed for the current row.

    def read_and_track_lines() -> Iterator[str]:
        """Yield the line left over from a failed row, if any, and then the remaining lines."""
        yield from [line for _, line in row_lines]
        row_length = 0
        for line_number, line in lines:
            row_length = row_length + len(line) if row_lines else len(line)
            row_lines.append((line_number, line))
            if row_length > MAX_MESSAGE_BYTES:
                raise csv.Error
            yield line

    while True:
        try:
            for cells in _create_csv_reader(read_and_track_lines(), header):
                first_line_number, _ = row_lines[0]
                merge_error = _detect_merged_rows(row_lines, header) if len(row_lines) > 1 else None
                yield first_line_number, merge_error or cells
                row_lines.clear()
            return
        except csv.Error:
            # The last of several lines may start a valid multi-line row, so a new parser starts with it.
            reparsed_count = max(1, len(row_lines) - 1)
            for line_number, line in row_lines[:reparsed_count]:
                yield line_number, _parse_single_line(line, header)
            del row_lines[:reparsed_count]


def _detect_merged_rows(row_lines: list[NumberedLine], header: Header) -> RejectedError | None:
    """Return an error if two unbalanced quotes may have merged several rows into one multi-line row.

    Every line must have as many cells as the header. Posts often contain commas, so except in TSV, one
    column must also be an integer on every line.
    """
    column_count = len(header.column_names)
    rows = [line.rstrip("\n").split(header.delimiter) for _, line in row_lines if line.strip()]
    if column_count == 1 or any(len(row) != column_count for row in rows):
        return None
    columns = zip(*rows, strict=True)
    has_integer_column = any(all(cell.strip().isdecimal() for cell in column) for column in columns)
    if header.delimiter != "\t" and not has_integer_column:
        return None
    first_line_number, _ = row_lines[0]
    last_line_number, _ = row_lines[-1]
    return RejectedError(
        f"lines {first_line_number} to {last_line_number} may be one row or {len(rows)} rows with unbalanced "
        "quotes: quote each cell that contains a quote and double that quote, or save the file as JSON Lines"
    )


def _parse_single_line(line: str, header: Header) -> list[str] | RejectedError:
    if len(line) > MAX_MESSAGE_BYTES:
        return RejectedError(TOO_LARGE_REASON)
    try:
        return next(_create_csv_reader([line], header))
    except csv.Error:
        if header.delimiter == "\t":  # Most TSV writers do not quote, so a quote is literal text.
            return line.removesuffix("\n").split("\t")
        return RejectedError("a quoted cell isn't closed, or contains a quote that isn't doubled")


def _create_csv_reader(lines: Iterable[str], header: Header, *, strict: bool = True) -> Iterator[list[str]]:
    return csv.reader(
        lines, delimiter=header.delimiter, skipinitialspace=header.has_space_after_delimiter, strict=strict
    )
