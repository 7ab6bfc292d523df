"""Tokenised training corpora, and their division into batches and shards."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lexgan.array_types import Int64Array
from lexgan.text.ragged_array import RaggedArray

NO_LABEL = -1
BATCHES_PER_SORTING_POOL = 8
MIN_EPOCH_ROW_COUNT = 2048


def get_shard_indices(row_count: int, shard_index: int, shard_count: int) -> Int64Array:
    """Return the row indices of one round-robin shard.

    If `row_count < shard_count`, indices wrap around so that no shard is empty.
    """
    return np.arange(shard_index, max(row_count, shard_count), shard_count) % row_count


def repeat_indices_to_fill_epoch(row_count: int) -> Int64Array:
    """Return every row index, repeated until there are at least `MIN_EPOCH_ROW_COUNT`.

    Without repetition, an epoch of a small corpus has too few optimizer steps to converge.
    """
    repeat_count = ceil(MIN_EPOCH_ROW_COUNT / row_count)
    return np.tile(np.arange(row_count), repeat_count)


class Batch(NamedTuple):
    ids: Tensor  # [batch, length], padded
    labels: Tensor  # [batch]


@dataclass(frozen=True)
class Corpus:
    """Sequences of piece ids, with one label for each."""

    sequences: RaggedArray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row_indices: Int64Array) -> Corpus:
        return Corpus(self.sequences[row_indices], self.labels[row_indices])

    def __add__(self, other: Corpus) -> Corpus:
        """Concatenate the rows of two corpora, which must be views of the same `sequences.values`."""
        starts = np.r_[self.sequences.starts, other.sequences.starts]
        lengths = np.r_[self.sequences.lengths, other.sequences.lengths]
        return Corpus(RaggedArray(self.sequences.values, starts, lengths), np.r_[self.labels, other.labels])

    def sample_rows(self, row_count: int, rng: np.random.Generator) -> Corpus:
        """Return up to `row_count` rows, sampled without replacement."""
        return self[rng.permutation(len(self))[:row_count]]

    def subsample_evenly(self, max_row_count: int) -> Corpus:
        """Return up to `max_row_count` evenly spaced rows, for computations that take a single batch."""
        stride = len(self) // max_row_count + 1
        return self[np.arange(0, len(self), stride)]

    def to_batch(self) -> Batch:
        return Batch(torch.as_tensor(self.sequences.to_padded()), torch.as_tensor(self.labels))

    def split_into_batches(self, batch_size: int, rng: np.random.Generator) -> Iterator[Corpus]:
        """Shuffle the rows and split them into batches of about `batch_size` rows.

        Rows are sorted by length within pools of several batches, to minimise padding.
        """
        batch_count = max(round(len(self) / batch_size), 1)
        pool_count = ceil(batch_count / BATCHES_PER_SORTING_POOL)
        pools = np.array_split(rng.permutation(len(self)), pool_count)
        sorted_pools = [pool[np.argsort(self.sequences.lengths[pool])] for pool in pools]
        batches = np.array_split(np.concatenate(sorted_pools), batch_count)
        return (self[batches[batch_index]] for batch_index in rng.permutation(batch_count))


@dataclass(frozen=True)
class Corpora:
    """One split, training or validation, of each kind of text in `TrainingData`.

    `soft_labelled` holds the distillation targets. In a job built by `prepare_job`, it is a balanced
    sample with the labels of `build_task_labels`.
    """

    labelled: Corpus
    everyday: Corpus
    unlabelled: Corpus
    anomalies: Corpus
    soft_labelled: Corpus

    def join_labelled_with_everyday_sample(self, rng: np.random.Generator) -> Corpus:
        """Return `labelled` and a sample of `everyday` of the same size, so that neither dominates."""
        return self.labelled + self.everyday.sample_rows(len(self.labelled), rng)

    def concatenate_non_anomalous(self) -> Corpus:
        return self.labelled + self.everyday + self.unlabelled

    def sample_gate_training_rows(self, rng: np.random.Generator) -> Corpus:
        """Return a balanced sample of the non-anomalous text, which the TextGAN gate learns as normal."""
        baseline = self.join_labelled_with_everyday_sample(rng)
        return baseline + self.unlabelled.sample_rows(2 * len(self.labelled), rng)
