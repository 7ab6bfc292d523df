"""Training of the gate's autoencoder on discriminator activations (section III of the anomaly paper)."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import cast

import numpy as np
import torch
from torch import Tensor

from lexgan.networks.anomaly_gate import AnomalyGate
from lexgan.networks.batching import predict_in_batches
from lexgan.training.batching import Corpora, repeat_indices_to_fill_epoch
from lexgan.training.phase import OptimizerStep, ParameterGroups, Phase

MAX_SURPRISAL_ROWS = 200_000  # of each split, to fit the surprisal model on
MIN_ACTIVATION_STD = 0.01


@dataclass
class AutoencoderPhase(Phase):
    """Fit the gate's normalisation and surprisal model, then train its autoencoder on baseline text.

    Attributes:
        surprisal_weight: The novelty that each standard deviation of a text's surprisal adds.
    """

    surprisal_weight: float = 0.0
    _training_activations: Tensor = field(init=False, repr=False)
    _validation_activations: Tensor = field(init=False, repr=False)

    @property
    def gate(self) -> AnomalyGate:
        return cast(AnomalyGate, self.context.networks.gate)

    def prepare_training(self) -> None:
        """Cache the activations of the discriminator, which is frozen here, and fit the gate's buffers."""
        self._training_activations = self._compute_baseline_activations(self.context.training)
        self._validation_activations = self._compute_baseline_activations(self.context.validation)
        self._fit_gate_buffers()

    def get_parameter_groups(self) -> dict[str, ParameterGroups]:
        return {"autoencoder": {self.gate.autoencoder: self.learning_rate}}

    def generate_steps(self, epoch: int) -> Iterator[OptimizerStep]:
        context = self.context
        activations = self._training_activations
        shuffled_indices = context.rng.permutation(repeat_indices_to_fill_epoch(len(activations)))
        batch_count = max(len(shuffled_indices) // self.global_batch_size, 1)
        for batch_indices in np.array_split(shuffled_indices, batch_count):
            shard_indices = batch_indices[context.get_shard_indices(len(batch_indices))]
            # Under autocast, cuDNN may run an LSTM in float16, where these small gradients would underflow.
            with torch.autocast(activations.device.type, enabled=False):
                loss = self.gate.compute_autoencoder_error(activations[shard_indices]).mean()
            yield OptimizerStep("autoencoder", loss, {"reconstruction error": loss})

    def compute_validation_score(self) -> float:
        """Return the negated mean reconstruction error."""
        errors = self.gate.compute_autoencoder_error(self._validation_activations)
        return -errors.mean().item()

    def _compute_baseline_activations(self, corpora: Corpora) -> Tensor:
        """Return the activations `[rows, layers, width]` for a baseline sample of `corpora`."""
        gate = self.gate
        baseline = corpora.sample_gate_training_rows(self.context.rng)
        return predict_in_batches(
            lambda ids: gate.stack_activations(gate.compute_activations(ids)), baseline.sequences
        )

    def _fit_gate_buffers(self) -> None:
        gate = self.gate
        gate.centre.copy_(self._training_activations.mean(0))
        gate.spread.copy_(self._training_activations.std(0).clamp(min=MIN_ACTIVATION_STD))
        gate.surprisal_weight.fill_(self.surprisal_weight)
        training_ids = _get_surprisal_ids(self.context.training)
        validation_ids = _get_surprisal_ids(self.context.validation)
        gate.surprisal.fit(training_ids, validation_ids)


def _get_surprisal_ids(corpora: Corpora) -> Tensor:
    return corpora.concatenate_non_anomalous().subsample_evenly(MAX_SURPRISAL_ROWS).to_batch().ids
