"""Batching of rows by length, which minimises padding."""

from collections.abc import Callable, Iterator

from lexgan.array_types import Int64Array


def batch_by_length(
    lengths: Int64Array, choose_batch_size: Callable[[Int64Array], int]
) -> Iterator[Int64Array]:
    """Yield batches of row indices, longest rows first. Rows of equal length keep their order.

    Args:
        lengths: The length of each row.
        choose_batch_size: Takes the lengths of the remaining rows in descending order, and returns how
            many of those rows form the next batch (at least 1). It is not called for a single row.
    """
    row_indices = (-lengths).argsort(kind="stable")
    sorted_lengths = lengths[row_indices]
    start = 0
    while start < len(lengths):
        is_last_row = start == len(lengths) - 1
        batch_size = 1 if is_last_row else choose_batch_size(sorted_lengths[start:])
        yield row_indices[start : start + batch_size]
        start += batch_size
