"""Conversion of the rows of a Parquet file into JSON messages."""

import io
from collections.abc import Iterator
from typing import IO, Any

from lexgan.feeds.columns import ColumnMatcher, get_candidate_column_names
from lexgan.feeds.input_stream import UnreadableFileError
from lexgan.feeds.messages import GENERATED_ID_KEY
from lexgan.feeds.metadata import METADATA_KEYS
from lexgan.feeds.platforms import PLATFORM_KEYS
from lexgan.feeds.records import Record, encode_row

_READ_BUFFER_BYTES = 1 << 20


def read_parquet_records(stream: IO[bytes], column_matcher: ColumnMatcher) -> Iterator[Record]:
    """Yield a record for each row of the seekable `stream`, numbered from 1.

    Raises:
        UnreadableFileError: The file is corrupt or over its limit, or a column is missing or duplicated.
    """
    import pyarrow.parquet  # Slow to import, and other formats do not need it.

    try:
        parquet_file = pyarrow.parquet.ParquetFile(stream, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False)
        for row_number, row in enumerate(_read_rows(stream, parquet_file, column_matcher), 1):
            yield row_number, encode_row(row)
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise UnreadableFileError(f"it is not a readable Parquet file: {error}") from error


def _read_rows(
    stream: IO[bytes], parquet_file: Any, column_matcher: ColumnMatcher
) -> Iterator[dict[str, Any]]:
    """Yield the rows, keyed by resolved column name. With a text column, skip the unused columns."""
    headings = parquet_file.schema_arrow.names
    column_names = [column_matcher.resolve_name(heading) for heading in headings]
    column_matcher.validate_names(column_names)
    known_names = column_matcher.filter_known_names(column_names)
    text_column = None
    if _has_generic_text_column(column_names, column_matcher):
        used_names = get_candidate_column_names(column_matcher.known_paths) | {
            GENERATED_ID_KEY,
            *METADATA_KEYS,
        }
        if set(PLATFORM_KEYS).isdisjoint(column_names):
            headings = [heading for heading in headings if column_matcher.resolve_name(heading) in used_names]
        text_column = next((name for name in column_matcher.text_paths if name in column_names), None)
    for batch in _read_batches(stream, parquet_file, headings):
        batch_column_names = [column_matcher.resolve_name(heading) for heading in batch.schema.names]
        for row in batch.rename_columns(batch_column_names).to_pylist():
            for name in known_names:
                if isinstance(row[name], bytes):  # Older writers do not annotate string columns.
                    row[name] = row[name].decode(errors="surrogateescape")
            if text_column and row[text_column] is None:
                row[text_column] = ""  # The decoder skips empty text but rejects null text.
            yield row


def _read_batches(stream: IO[bytes], parquet_file: Any, headings: list[str]) -> Iterator[Any]:
    """Yield record batches of the columns `headings`, each of a bounded decoded size."""
    from lexgan.feeds.parquet_limits import choose_batch_sizes

    prefixes = tuple(f"{heading}." for heading in headings)
    leaf_paths = {leaf.path for leaf in parquet_file.schema if f"{leaf.path}.".startswith(prefixes)}
    file_bytes = stream.seek(0, io.SEEK_END)
    batch_sizes = choose_batch_sizes(stream, parquet_file.metadata, leaf_paths, file_bytes)
    for group_index, batch_size in enumerate(batch_sizes):
        yield from parquet_file.iter_batches(batch_size, [group_index], headings)


def _has_generic_text_column(column_names: list[str], column_matcher: ColumnMatcher) -> bool:
    """Return whether every row's text is in a text column.

    Mastodon statuses and Twitter delete notices have a null `text` and need their other columns.
    """
    has_platform_columns = "delete" in column_names or {"account", "content"}.issubset(column_names)
    text_column_names = get_candidate_column_names(column_matcher.text_paths)
    return not has_platform_columns and not text_column_names.isdisjoint(column_names)
