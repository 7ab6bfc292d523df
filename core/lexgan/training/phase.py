"""The base class of training phases, and the context that they run in."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lexgan.array_types import Int64Array
from lexgan.networks.container import Networks
from lexgan.text.tokenizer import Tokenizer
from lexgan.training.batching import Batch, Corpora, Corpus, get_shard_indices, repeat_indices_to_fill_epoch
from lexgan.training.distributed import DistributedContext

MIN_SCALED_BATCH_COUNT = 15  # the batch size is scaled up only while the labelled posts fill this many
GPU_BATCH_SCALE = 8  # a step on a GPU takes about as long for this many times the rows

ParameterGroups = dict[nn.Module, float]  # the modules that one optimizer updates, and their learning rates


@dataclass
class TrainingContext:
    """The networks, data and random state of one worker.

    `rng` is identical on every worker and selects the batches. Torch's generator differs between workers.
    """

    networks: Networks
    tokenizer: Tokenizer
    training: Corpora
    validation: Corpora
    seed: int
    distributed: DistributedContext = field(default_factory=DistributedContext)
    rng: np.random.Generator = field(init=False)

    def seed_rngs(self, *position: int) -> None:
        """Derive all random state from `seed` and `position` in the recipe, so that resuming is exact."""
        self.rng = np.random.default_rng([self.seed, *position])
        torch.manual_seed(int(self.rng.integers(2**62)) + self.distributed.rank)

    def get_shard_indices(self, row_count: int) -> Int64Array:
        """Return the indices of this worker's rows in a batch of `row_count` rows."""
        return get_shard_indices(row_count, self.distributed.rank, self.distributed.world_size)


class OptimizerStep(NamedTuple):
    """A loss for one optimizer to minimise, and the metrics to record for the training curves."""

    optimizer_name: str
    loss: Tensor
    metrics: dict[str, Tensor]


@dataclass
class Phase(ABC):
    """A stage of training, with its own optimizers and validation score.

    It stops after `early_stopping_epochs` epochs without a better validation score, and keeps the best
    epoch's weights. The first `warmup_epochs` epochs are not candidates, unless no epoch follows them.

    Each batch is sharded over the workers. Given enough data, `batch_size` is multiplied by the number of
    workers and on a GPU by `GPU_BATCH_SCALE`, up to `max_batch_scale`, and the learning rates
    by the square root of that factor.
    """

    context: TrainingContext
    name: str
    epochs: int
    early_stopping_epochs: int = 3
    warmup_epochs: int = 0
    learning_rate: float = 2e-3
    batch_size: int = 64
    max_batch_scale: int = 1

    @property
    def batch_scale(self) -> int:
        max_scale_for_data = len(self.context.training.labelled) // (self.batch_size * MIN_SCALED_BATCH_COUNT)
        distributed = self.context.distributed
        hardware_scale = distributed.world_size * (
            GPU_BATCH_SCALE if distributed.device.type == "cuda" else 1
        )
        return max(min(hardware_scale, self.max_batch_scale, max_scale_for_data), 1)

    @property
    def global_batch_size(self) -> int:
        return self.batch_size * self.batch_scale

    def generate_batches(self, corpus: Corpus, size_multiplier: int = 1) -> Iterator[Batch]:
        """Yield this worker's shard of each batch of `global_batch_size * size_multiplier` rows.

        The whole epoch is copied to the device first, because a copy waits for a GPU's pending work.
        """
        context = self.context
        epoch_corpus = corpus[repeat_indices_to_fill_epoch(len(corpus))]
        batches = epoch_corpus.split_into_batches(self.global_batch_size * size_multiplier, context.rng)
        return iter([batch[context.get_shard_indices(len(batch))].to_batch() for batch in batches])

    def prepare_training(self) -> None:  # noqa: B027 (an optional hook)
        """Compute what the epochs need. It may write the networks' buffers, which are then broadcast.

        It is called once before the first epoch, and again when a run resumes within this phase.
        """

    @abstractmethod
    def get_parameter_groups(self) -> dict[str, ParameterGroups]:
        """Return the modules that this phase trains, by optimizer name."""

    @abstractmethod
    def generate_steps(self, epoch: int) -> Iterator[OptimizerStep]:
        """Yield the steps of one epoch. Every worker must yield the same sequence of optimizer names."""

    @abstractmethod
    def compute_validation_score(self) -> float:
        """Return a score on the validation split, or on this worker's shard of it. Higher is better."""
