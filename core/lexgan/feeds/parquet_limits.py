"""Bounds on the decoded size of a Parquet file, whose encodings can repeat one value without limit."""

from typing import Any

import pyarrow as pa
from pyarrow import compute, parquet

from lexgan.feeds.input_stream import UnreadableFileError

# A file may decode to `max(MIN_DECODED_BYTES_LIMIT, MAX_EXPANSION_RATIO * file_bytes)`.
MIN_DECODED_BYTES_LIMIT = 2**27
MAX_EXPANSION_RATIO = 1000

MAX_BATCH_ROWS = 1024
MAX_BATCH_BYTES = 2**25
# Batch sizes for measuring a column, which creates no Python objects.
_DICTIONARY_INDEX_BATCH_ROWS = 2**16
_DELTA_BATCH_BYTES = 2**28
# The least memory that a decoded value takes, even if it is null.
_VALUE_OVERHEAD_BYTES = 8


def choose_batch_sizes(source: Any, metadata: Any, leaf_paths: set[str], file_bytes: int) -> list[int]:
    """Return, for each row group, how many rows of the columns `leaf_paths` fit in `MAX_BATCH_BYTES`.

    Raises:
        UnreadableFileError: Those columns decode to more than the limit for a file of `file_bytes`.
    """
    limit_bytes = max(MIN_DECODED_BYTES_LIMIT, MAX_EXPANSION_RATIO * file_bytes)
    dictionary_file = parquet.ParquetFile(
        source, metadata=metadata, read_dictionary=list(leaf_paths), buffer_size=2**20, pre_buffer=False
    )
    plain_file = parquet.ParquetFile(source, metadata=metadata, buffer_size=2**20, pre_buffer=False)
    remaining_bytes = limit_bytes
    batch_sizes = []
    for group_index in range(metadata.num_row_groups):
        row_group = metadata.row_group(group_index)
        row_bytes = 1
        for chunk in map(row_group.column, range(row_group.num_columns)):
            if chunk.path_in_schema not in leaf_paths:
                continue
            chunk_bytes = chunk.total_uncompressed_size + _VALUE_OVERHEAD_BYTES * chunk.num_values
            remaining_bytes -= chunk_bytes
            row_bytes += chunk_bytes // max(row_group.num_rows, 1)
            if chunk.physical_type == "BYTE_ARRAY" and chunk.num_values and remaining_bytes >= 0:
                source_file = plain_file if "DELTA_BYTE_ARRAY" in chunk.encodings else dictionary_file
                repeated_bytes, max_length = _measure_repeats(
                    source_file, group_index, chunk, remaining_bytes
                )
                remaining_bytes -= repeated_bytes
                row_bytes += max_length * chunk.num_values // row_group.num_rows
            if remaining_bytes < 0:
                raise UnreadableFileError(
                    f"its {file_bytes:,} bytes decode to more than {limit_bytes:,}, "
                    f"the limit for a Parquet file of that size (column {chunk.path_in_schema!r})"
                )
        batch_sizes.append(min(max(MAX_BATCH_BYTES // row_bytes, 1), MAX_BATCH_ROWS))
    return batch_sizes


def _measure_repeats(parquet_file: Any, group_index: int, chunk: Any, limit_bytes: int) -> tuple[int, int]:
    """Return a bound on the bytes that repetition adds to `chunk`, and the longest repeatable value's length.

    Counting stops once the total exceeds `limit_bytes`.
    """
    path = chunk.path_in_schema
    if "DELTA_BYTE_ARRAY" in chunk.encodings:
        # Each value can repeat the previous one, and so can be as long as the whole chunk.
        batch_size = min(max(_DELTA_BATCH_BYTES // chunk.total_uncompressed_size, 1), MAX_BATCH_ROWS)
    elif chunk.has_dictionary_page or any("DICTIONARY" in encoding for encoding in chunk.encodings):
        # Reading one row loads the dictionary. Its longest value usually gives a bound within half the limit.
        first_batch = next(parquet_file.iter_batches(1, [group_index], [path]))
        values = _get_leaf_array(first_batch.column(0))
        if pa.types.is_dictionary(values.type) and len(values.dictionary):
            max_length = compute.max(compute.binary_length(values.dictionary)).as_py()
            if max_length * chunk.num_values <= MAX_EXPANSION_RATIO * chunk.total_compressed_size // 2:
                return max_length * chunk.num_values, max_length
        batch_size = _DICTIONARY_INDEX_BATCH_ROWS
    else:
        return 0, 0
    total_length = 0
    max_length = 0
    for batch in parquet_file.iter_batches(batch_size, [group_index], [path]):
        lengths = _get_value_lengths(_get_leaf_array(batch.column(0)))
        total_length += compute.sum(lengths).as_py() or 0
        max_length = max(max_length, compute.max(lengths).as_py() or 0)
        if total_length > limit_bytes:
            break
    return total_length, max_length


def _get_leaf_array(array: Any) -> Any:
    """Return the values of a nested array that has one leaf column."""
    while True:
        if isinstance(array, pa.ExtensionArray):
            array = array.storage
        elif pa.types.is_struct(array.type):
            array = array.field(0)
        elif pa.types.is_nested(array.type):
            array = array.values
        else:
            return array


def _get_value_lengths(values: Any) -> Any:
    if pa.types.is_dictionary(values.type):
        return _get_value_lengths(values.dictionary).take(values.indices)
    if pa.types.is_decimal(values.type):
        return pa.array([0])  # A decimal is stored as bytes, but decodes to a fixed width.
    return compute.binary_length(values.cast(pa.large_binary()))
