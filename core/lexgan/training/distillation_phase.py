"""The default recipe's adversarial training: D_classify learns soft labels while the generators evade it."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from lexgan.networks.batching import predict_in_batches
from lexgan.networks.generators import MASKED_LOGIT
from lexgan.networks.parallel_generators import compute_infilling_loss, sample_blanks, sample_replacements
from lexgan.networks.span_classifier import SpanClassifier
from lexgan.text.special_pieces import PAD_ID
from lexgan.training.batching import Batch
from lexgan.training.edit_detection_phase import compute_detection_loss
from lexgan.training.embeddings import HUB_EMBEDDING_DIM
from lexgan.training.phase import OptimizerStep, ParameterGroups, Phase

# Below this many labelled posts, the edits' weight falls and the learning rate rises. A small data set has
# few cues, so edits that remove them would teach D_classify to flag everything.
FULL_SIZE_POST_COUNT = 15_000
SMALL_DATA_RATE_EXPONENT = -0.4


@dataclass
class DistillationPhase(Phase):
    """Train all four networks on the `soft_labelled` corpus, whose labels are those of `build_task_labels`.

    The generators replace words with similar ones that fit the context. They are rewarded for raising
    D_classify's loss and for passing D_explain. That reward is too sparse to teach them within a run, so
    the loss's gradient also guides their samples. D_classify must give an edited post its original's labels.

    Attributes:
        epoch_row_count: The rows in an epoch, unless a third of the labelled posts is more.
        replacement_rate: The fraction of positions that the generators replace.
        edited_fraction: The fraction of each batch that is also edited.
        edited_loss_weight: The weight of the edited posts' mean loss. With 0, only D_classify is trained.
        saliency_weight: What the logit of the position that most lowers the loss gains.
        similarity_weight: What a candidate's logit gains per unit of cosine with the piece that it replaces.
        gradient_weight: What a candidate's logit gains per unit of cosine with the loss's gradient.
    """

    name: str = "all four"
    epochs: int = 6
    warmup_epochs: int = 6
    learning_rate: float = 1e-3
    batch_size: int = 128
    max_batch_scale: int = 8
    epoch_row_count: int = 10_000
    replacement_rate: float = 0.15
    edited_fraction: float = 1 / 3
    edited_loss_weight: float = 0.7
    saliency_weight: float = 5.0
    similarity_weight: float = 24.0
    gradient_weight: float = 12.0
    detection_penalty: float = 0.2
    entropy_bonus: float = 0.02
    generator_learning_rate: float = 4e-3

    @property
    def classifier(self) -> SpanClassifier:
        classifier = self.context.networks.d_classify
        assert isinstance(classifier, SpanClassifier)
        return classifier

    @property
    def size_fraction(self) -> float:
        return min(len(self.context.training.labelled) / FULL_SIZE_POST_COUNT, 1)

    def get_parameter_groups(self) -> dict[str, ParameterGroups]:
        networks = self.context.networks
        # Adam moves a filter's output in proportion to its input size, so smaller vectors need a higher rate.
        rate_scale = (HUB_EMBEDDING_DIM / self.classifier.embedding.embedding_dim) ** 0.5
        rate_scale *= self.size_fraction**SMALL_DATA_RATE_EXPONENT
        groups: ParameterGroups = {self.classifier: self.learning_rate * rate_scale}
        if self.edited_loss_weight:
            groups[networks.parallel_generators] = self.generator_learning_rate
            groups[networks.d_explain] = self.learning_rate
        return {"all": groups}

    def generate_steps(self, epoch: int) -> Iterator[OptimizerStep]:
        """Update all networks at once. Each loss has a gradient in only its own networks."""
        training = self.context.training
        row_count = max(self.epoch_row_count, len(training.labelled) // 3)
        corpus = training.soft_labelled.sample_rows(row_count, self.context.rng)
        for batch in self.generate_batches(corpus):
            row_losses = _compute_row_losses(self.classifier.compute_task_logits(batch.ids), batch.labels)
            losses = {"D_classify loss": row_losses.mean()}
            if self.edited_loss_weight:
                rows = slice(None, None, round(1 / self.edited_fraction))
                edited_batch = Batch(batch.ids[rows], batch.labels[rows])
                losses |= self._compute_adversarial_losses(edited_batch, row_losses[rows].detach())
            yield OptimizerStep("all", torch.stack(list(losses.values())).sum(), losses)

    def compute_validation_score(self) -> float:
        """Return D_classify's negated loss on unedited posts."""
        corpus = self.context.validation.soft_labelled
        logits = predict_in_batches(self.classifier.compute_task_logits, corpus.sequences)
        return -_compute_row_losses(logits, torch.as_tensor(corpus.labels)).mean().item()

    def _compute_adversarial_losses(self, batch: Batch, original_losses: Tensor) -> dict[str, Tensor]:
        """Edit `batch`. The generators' loss is REINFORCE (equations 13-15) plus the infilling loss."""
        networks = self.context.networks
        generators = networks.parallel_generators
        mask = batch.ids != PAD_ID
        embedded = self.classifier.embedding(batch.ids).detach().requires_grad_()
        loss_sum = _compute_row_losses(
            self.classifier.classify_embeddings(embedded, mask), batch.labels
        ).sum()
        torch.autograd.backward(loss_sum, inputs=[embedded])
        gradients = embedded.grad
        assert gradients is not None
        saliencies = F.normalize(-(gradients * embedded.detach()).sum(2), p=torch.inf)
        where_logits = generators.g_where(batch.ids).float() + self.saliency_weight * saliencies
        where_log_probs = where_logits.masked_fill(~mask, MASKED_LOGIT).log_softmax(1)
        blanks = sample_blanks(where_log_probs, mask, self.replacement_rate)

        original_ids = batch.ids.gather(1, blanks.positions)
        infilling_logits = generators.g_replace(batch.ids, blanks)
        blank_gradients = gradients.take_along_dim(blanks.positions.unsqueeze(2), 1)
        guidance = self._compute_candidate_guidance(original_ids, blank_gradients)
        new_ids, piece_log_probs = sample_replacements(infilling_logits + guidance, original_ids)
        edited_ids = blanks.fill_positions(batch.ids, new_ids)
        edited_losses = _compute_row_losses(self.classifier.compute_task_logits(edited_ids), batch.labels)
        detection_logits = networks.d_explain(edited_ids)

        detection_probabilities = detection_logits.detach().gather(1, blanks.positions).sigmoid()
        loss_increases = edited_losses.detach() - original_losses
        rewards = loss_increases.unsqueeze(1) - self.detection_penalty * detection_probabilities
        slot_weights = blanks.is_used / blanks.is_used.sum()
        advantages = rewards - (rewards * slot_weights).sum()
        log_probs = where_log_probs.gather(1, blanks.positions) + piece_log_probs
        entropy = -(where_log_probs.exp() * where_log_probs).sum(1).mean()
        policy_loss = -(advantages * log_probs * slot_weights).sum() - self.entropy_bonus * entropy
        return {
            "D_classify loss on edits": self.edited_loss_weight * self.size_fraction * edited_losses.mean(),
            "D_explain loss": compute_detection_loss(detection_logits, edited_ids != batch.ids, mask),
            "generator loss": policy_loss + compute_infilling_loss(infilling_logits, original_ids, blanks),
        }

    def _compute_candidate_guidance(self, original_ids: Tensor, gradients: Tensor) -> Tensor:
        """Return logits `[batch, slot_count, candidates]` that favour similar pieces that raise the loss."""
        networks = self.context.networks
        table = networks.vectors.table
        directions = self.similarity_weight * F.normalize(table[original_ids], dim=2)
        directions += self.gradient_weight * F.normalize(gradients, dim=2)
        return F.linear(directions, F.normalize(table[: networks.config.candidate_piece_count])).float()


def _compute_row_losses(task_logits: Tensor, task_labels: Tensor) -> Tensor:
    """Return each row's weighted cross-entropy and squared error, summed over the tasks."""
    targets, target_weights, teacher_logits, teacher_weights = task_labels.unbind(1)
    losses = F.binary_cross_entropy_with_logits(task_logits, targets, target_weights, reduction="none")
    return (losses + teacher_weights * (task_logits - teacher_logits).square()).sum(1)
