"""A two-dimensional integer array whose rows have different lengths."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from lexgan.array_types import BoolArray, Int64Array
from lexgan.jit import jit_compile
from lexgan.text.special_pieces import PAD_ID

SERIALIZED_DTYPE = np.dtype("<i4")


class WordRanges(NamedTuple):
    """Word `i` spans `start_indices[i]:end_indices[i]` in row `row_indices[i]`. Rows are ascending."""

    row_indices: Int64Array
    start_indices: Int64Array
    end_indices: Int64Array


class RaggedArray(Struct, frozen=True):
    """Rows of piece ids or word hashes. Row `i` is `values[starts[i] : starts[i] + lengths[i]]`.

    Indexing, truncating and windowing return views that share `values`. An array is contiguous if `values`
    is exactly the concatenation of its rows.
    """

    values: Int64Array
    starts: Int64Array
    lengths: Int64Array

    @classmethod
    def from_lengths(cls, values: Int64Array, lengths: Int64Array) -> Self:
        """Split `values` into consecutive rows of the given `lengths`."""
        return cls(values, lengths.cumsum() - lengths, lengths)

    @classmethod
    def from_bytes(cls, serialized_rows: Sequence[bytes]) -> Self:
        """Deserialise the output of `to_bytes`."""
        byte_counts = np.fromiter(map(len, serialized_rows), np.int64, len(serialized_rows))
        values = np.frombuffer(b"".join(serialized_rows), SERIALIZED_DTYPE).astype(np.int64)
        return cls.from_lengths(values, byte_counts // SERIALIZED_DTYPE.itemsize)

    def to_bytes(self) -> list[bytes]:
        """Serialise each row as little-endian 32-bit integers."""
        buffer = self.values.astype(SERIALIZED_DTYPE).tobytes()
        byte_starts = self.starts * SERIALIZED_DTYPE.itemsize
        byte_ends = byte_starts + self.lengths * SERIALIZED_DTYPE.itemsize
        byte_ranges = zip(byte_starts.tolist(), byte_ends.tolist(), strict=True)
        return [buffer[start:end] for start, end in byte_ranges]

    def to_contiguous(self) -> RaggedArray:
        """Return a contiguous copy."""
        values = _concatenate_slices(self.values, self.starts, self.lengths)
        return RaggedArray.from_lengths(values, self.lengths)

    def to_padded(self, width: int | None = None) -> Int64Array:
        """Return a `[row_count, width]` matrix, with rows truncated or right-padded with `PAD_ID`.

        `width` defaults to the length of the longest row, or to 1 if every row is empty.
        """
        return _pad_rows(self.values, self.starts, self.lengths, width or 0, PAD_ID)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row_indices: Int64Array) -> RaggedArray:
        return RaggedArray(self.values, self.starts[row_indices], self.lengths[row_indices])

    def truncate(self, max_length: int | Int64Array) -> RaggedArray:
        """Return a view with rows of at most `max_length` values: one limit for all, or one per row."""
        return RaggedArray(self.values, self.starts, np.minimum(self.lengths, max_length))

    def delete_spans(self, span_starts: Int64Array, span_lengths: Int64Array) -> RaggedArray:
        """Return a contiguous copy in which row `i` lacks `span_lengths[i]` values from `span_starts[i]`."""
        span_ends = span_starts + span_lengths
        # Each row contributes two slices: the prefix before its span and the suffix after it.
        slice_starts = np.column_stack([self.starts, self.starts + span_ends]).ravel()
        slice_lengths = np.column_stack([span_starts, self.lengths - span_ends]).ravel()
        values = _concatenate_slices(self.values, slice_starts, slice_lengths)
        return RaggedArray.from_lengths(values, self.lengths - span_lengths)

    def filter_values(self, keep_table: BoolArray) -> RaggedArray:
        """Return a contiguous copy with only the values for which `keep_table[value]` is true."""
        rows = self.to_contiguous()
        keep_mask = keep_table[rows.values]
        return RaggedArray.from_lengths(rows.values[keep_mask], rows.count_per_row(keep_mask))

    def get_row_indices(self) -> Int64Array:
        """Return the row index of each element of `values`. The array must be contiguous."""
        return np.arange(len(self)).repeat(self.lengths)

    def count_per_row(self, mask: BoolArray) -> Int64Array:
        """Return the number of true elements of `mask` in each row. `mask` has the shape of `values`."""
        prefix_sums = np.zeros(len(mask) + 1, np.int64)
        mask.cumsum(out=prefix_sums[1:])
        counts: Int64Array = prefix_sums[self.starts + self.lengths] - prefix_sums[self.starts]
        return counts

    def split_windows(self, window_size: int, stride: int | None = None) -> tuple[RaggedArray, Int64Array]:
        """Return sliding windows that cover every row, and the row index of each window.

        `stride` defaults to three quarters of `window_size`. A row's last window is aligned with its end.
        A row of at most `window_size` values, even an empty one, gives exactly one window.
        """
        if len(self.values) <= window_size or self.lengths.max(initial=0) <= window_size:
            return self, np.arange(len(self))
        stride = stride or window_size * 3 // 4
        last_offsets = np.maximum(self.lengths - window_size, 0)
        window_counts = 1 + (last_offsets + stride - 1) // stride
        row_indices = np.repeat(np.arange(len(self)), window_counts)
        first_window_indices = window_counts.cumsum() - window_counts
        indices_in_row = np.arange(len(row_indices)) - first_window_indices[row_indices]
        offsets = np.minimum(indices_in_row * stride, last_offsets[row_indices])
        window_lengths = np.minimum(self.lengths, window_size)[row_indices]
        return RaggedArray(self.values, self.starts[row_indices] + offsets, window_lengths), row_indices


@jit_compile
def _concatenate_slices(values: Int64Array, starts: Int64Array, lengths: Int64Array) -> Int64Array:
    output = np.empty(lengths.sum(), np.int64)
    output_size = 0
    for slice_index in range(len(starts)):
        for index in range(starts[slice_index], starts[slice_index] + lengths[slice_index]):
            output[output_size] = values[index]
            output_size += 1
    return output


@jit_compile
def _pad_rows(
    values: Int64Array, starts: Int64Array, lengths: Int64Array, width: int, pad_value: int
) -> Int64Array:
    """Return the padded matrix. A `width` of 0 selects the default of `RaggedArray.to_padded`."""
    if width == 0:
        width = max(int(lengths.max()), 1) if len(lengths) else 1
    matrix = np.full((len(starts), width), pad_value)
    for row in range(len(starts)):
        for column in range(min(lengths[row], width)):
            matrix[row, column] = values[starts[row] + column]
    return matrix
