"""Runs a torch network over variable-length sequences in padded batches.

Batch dimensions are rounded up to few distinct shapes, because torch spends milliseconds compiling a kernel
for each new shape.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lexgan.array_types import Int64Array
from lexgan.text.length_batching import batch_by_length
from lexgan.text.ragged_array import RaggedArray

MAX_PIECES_PER_BATCH = 8192  # includes padding; keeps a batch's activations in the CPU cache
MIN_BATCH_SIZE = 32  # padding this many rows costs less than another forward pass
LENGTH_MULTIPLE = 8
BATCH_SIZE_MULTIPLE = 16
MAX_UNROUNDED_BATCH_SIZE = 4


@torch.no_grad()
def predict_in_batches(network: Callable[[Tensor], Tensor], sequences: RaggedArray) -> Tensor:
    """Return the output of `network` for each of `sequences`, in input order and without gradients.

    `network` maps piece ids `[batch, length]` to `[batch, ...]`.
    """
    batches = list(batch_by_length(sequences.lengths, _choose_batch_size))
    outputs = [network(_pad_batch(sequences, row_indices))[: len(row_indices)] for row_indices in batches]
    input_order = np.argsort(np.concatenate(batches))
    return torch.cat(outputs)[input_order]


def _choose_batch_size(descending_lengths: Int64Array) -> int:
    """Take the rows that round up to the longest row's padded length, within the batch size limits."""
    padded_length = _get_padded_length(descending_lengths)
    candidate_lengths = descending_lengths[: max(MAX_PIECES_PER_BATCH // padded_length, 1)]
    similar_row_count = int((candidate_lengths > padded_length - LENGTH_MULTIPLE).sum())
    return min(max(similar_row_count, MIN_BATCH_SIZE), len(candidate_lengths))


def _pad_batch(sequences: RaggedArray, row_indices: Int64Array) -> Tensor:
    """Return ids `[batch, length]`, repeating rows at the end to round up the batch size."""
    batch_size = len(row_indices)
    if batch_size > MAX_UNROUNDED_BATCH_SIZE:
        batch_size = _round_up(batch_size, BATCH_SIZE_MULTIPLE)
    batch = sequences[np.resize(row_indices, batch_size)]
    return torch.as_tensor(batch.to_padded(_get_padded_length(batch.lengths)))


def _get_padded_length(descending_lengths: Int64Array) -> int:
    return _round_up(max(int(descending_lengths[0]), 1), LENGTH_MULTIPLE)


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
