"""Training of the gate's discriminator as a semi-supervised TextGAN (equations 2-6 of the anomaly paper)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lexgan.networks.anomaly_gate import AnomalyGate
from lexgan.networks.batching import predict_in_batches
from lexgan.networks.textgan import NOISE_DIM, DiscriminatorActivations
from lexgan.text.special_pieces import PAD_ID, SPECIAL_PIECES
from lexgan.training.batching import NO_LABEL, Batch, Corpora, Corpus
from lexgan.training.phase import OptimizerStep, ParameterGroups, Phase

KERNEL_BANDWIDTHS = (0.25, 1.0, 4.0)  # of the Gaussian kernels, as multiples of the mean squared distance
ANOMALY_RATIO = 0.1  # known anomalies per baseline row in an epoch
REAL_ROWS_PER_GENERATED_ROW = 4


@dataclass
class TextGanPhase(Phase):
    """Train the gate's discriminator against the text generator.

    Attributes:
        discriminator_steps: The number of discriminator steps per generator step.
        lambda_recon: The weight of the noise reconstruction loss in equation 5.
        lambda_mmd: The weight of the maximum mean discrepancy in equation 5.
    """

    discriminator_steps: int = 4
    lambda_recon: float = 0.01
    lambda_mmd: float = 0.1

    @property
    def gate(self) -> AnomalyGate:
        return cast(AnomalyGate, self.context.networks.gate)

    def get_parameter_groups(self) -> dict[str, ParameterGroups]:
        networks = self.context.networks
        return {
            "generator": {networks.text_generator: self.learning_rate},
            "discriminator": {self.gate.discriminator: self.learning_rate},
        }

    def generate_steps(self, epoch: int) -> Iterator[OptimizerStep]:
        gate = self.gate
        corpus = self._sample_corpus(self.context.training)
        for step_index, batch in enumerate(self.generate_batches(corpus)):
            if step_index % self.discriminator_steps == 0:
                # Generated texts take the lengths of real ones, so that length doesn't identify them.
                mask = batch.ids[::REAL_ROWS_PER_GENERATED_ROW] != PAD_ID
                noise, generated_vectors = self._generate_text(mask)
                real_features = gate.compute_activations(batch.ids).pooled.detach()
                generated_features = gate.discriminator(generated_vectors, mask).pooled
                squared_mmd = compute_squared_mmd(real_features, generated_features)
                yield OptimizerStep("generator", squared_mmd, {"generator MMD²": squared_mmd})
            generated_activations = gate.discriminator(generated_vectors.detach(), mask)
            yield self._compute_discriminator_step(batch, generated_activations, noise)

    def compute_validation_score(self) -> float:
        """Return the negated supervised loss."""
        gate = self.gate
        corpus = self._sample_corpus(self.context.validation)
        logits = predict_in_batches(lambda ids: gate.compute_activations(ids).logits, corpus.sequences)
        return -_compute_supervised_loss(logits, torch.as_tensor(corpus.labels)).item()

    def _sample_corpus(self, corpora: Corpora) -> Corpus:
        """Return a baseline sample, and equally many rows of each anomaly kind, sampled with replacement."""
        rng = self.context.rng
        anomalies = corpora.anomalies
        corpus = corpora.sample_gate_training_rows(rng)
        kind_labels = np.unique(anomalies.labels)
        rows_per_kind = round(len(corpus) * ANOMALY_RATIO / max(len(kind_labels), 1))
        for kind_label in kind_labels:
            kind_indices = np.flatnonzero(anomalies.labels == kind_label)
            corpus += anomalies[rng.choice(kind_indices, rows_per_kind)]
        return corpus

    def _generate_text(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return noise `[batch, NOISE_DIM]` and the vectors `[batch, length, channels]` generated from it.

        The vectors are zero where `mask`, `[batch, length]`, is false.
        """
        networks = self.context.networks
        candidate_count = networks.text_generator.out.out_features
        candidate_ids = torch.arange(candidate_count).clamp(min=len(SPECIAL_PIECES))
        candidate_vectors = self.gate.discriminator.embedding(candidate_ids).detach()
        noise = torch.rand(len(mask), NOISE_DIM) * 2 - 1
        generated_vectors = networks.text_generator(noise, candidate_vectors, mask.shape[1])
        return noise, generated_vectors * mask.unsqueeze(2)

    def _compute_discriminator_step(
        self, batch: Batch, generated_activations: DiscriminatorActivations, noise: Tensor
    ) -> OptimizerStep:
        """Compute equation 5, negated because the paper maximises it."""
        gate = self.gate
        real_activations = gate.compute_activations(batch.ids)
        semi_supervised_loss = _compute_semi_supervised_loss(
            real_activations.logits, batch.labels, generated_activations.logits
        )
        reconstructed_noise = gate.discriminator.noise(generated_activations.pooled.flatten(1))
        noise_loss = (reconstructed_noise - noise).square().sum(1).mean()
        squared_mmd = compute_squared_mmd(real_activations.pooled, generated_activations.pooled)
        loss = semi_supervised_loss + self.lambda_recon * noise_loss - self.lambda_mmd * squared_mmd
        metrics = {"semi-supervised loss": semi_supervised_loss, "noise loss": noise_loss}
        return OptimizerStep("discriminator", loss, metrics)


def compute_squared_mmd(real_features: Tensor, generated_features: Tensor) -> Tensor:
    """Return equation 2: the squared maximum mean discrepancy between two samples `[rows, ...]`."""
    features = torch.cat([real_features, generated_features]).flatten(1).float()
    squared_norms = features.square().sum(1)
    with torch.autocast(features.device.type, enabled=False):  # the subtraction needs float32 precision
        squared_distances = squared_norms + squared_norms.unsqueeze(1) - 2 * features @ features.T
    scaled_distances = squared_distances / squared_distances.detach().mean().clamp(min=1e-6)
    kernel = torch.stack([(-scaled_distances / bandwidth).exp() for bandwidth in KERNEL_BANDWIDTHS]).mean(0)
    real_count = len(real_features)
    real_similarity = kernel[:real_count, :real_count].mean()
    generated_similarity = kernel[real_count:, real_count:].mean()
    cross_similarity = kernel[:real_count, real_count:].mean()
    return real_similarity + generated_similarity - 2 * cross_similarity


def _compute_semi_supervised_loss(real_logits: Tensor, labels: Tensor, generated_logits: Tensor) -> Tensor:
    """Return equation 6, negated.

    Labelled text should have its own class, all real text one of the first K, and generated text the last.
    """
    real_log_likelihood = real_logits.log_softmax(1)[:, :-1].logsumexp(1).mean()
    generated_log_likelihood = generated_logits.log_softmax(1)[:, -1].mean()
    return _compute_supervised_loss(real_logits, labels) - real_log_likelihood - generated_log_likelihood


def _compute_supervised_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the mean cross-entropy of the labelled rows over the K real classes, or 0 if there are none."""
    total_loss = F.cross_entropy(logits[:, :-1], labels, ignore_index=NO_LABEL, reduction="sum")
    labelled_count = (labels != NO_LABEL).sum()
    return total_loss / labelled_count.clamp(min=1)
