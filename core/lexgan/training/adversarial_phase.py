"""LEX-GAN's adversarial training (section 3.3), which alternates generator and discriminator steps."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from lexgan.evaluation.metrics import compute_auroc, compute_macro_f1
from lexgan.networks.batching import predict_in_batches
from lexgan.networks.discriminators import Classifier
from lexgan.networks.layers import Embedding
from lexgan.text.special_pieces import PAD_ID
from lexgan.training.batching import Batch, Corpus, get_shard_indices
from lexgan.training.phase import OptimizerStep, ParameterGroups, Phase

EMBEDDING_LEARNING_RATE = 5e-3
MAX_D_EXPLAIN_VALIDATION_ROWS = 4000


def build_classifier_parameter_groups(classifier: Classifier, learning_rate: float) -> ParameterGroups:
    """Assign `learning_rate` to every layer of `classifier` but its embedding, which has its own."""
    return {
        layer: EMBEDDING_LEARNING_RATE if isinstance(layer, Embedding) else learning_rate
        for layer in classifier.children()
    }


@dataclass
class AdversarialPhase(Phase):
    """Train the generators against D_explain and D_classify.

    Attributes:
        train_classifier: Whether D_classify is trained, at `learning_rate`. Otherwise it is frozen.
        replacement_rate: The fraction of positions that the generators replace.
        initial_replacement_rate: The rate in the first epoch. It decays linearly over `warmup_epochs`.
        generator_steps: The number of generator steps for every `discriminator_steps` discriminator steps.
        edited_loss_weight: The weight of an edited sequence in D_classify's loss. An original has weight 1.
        replaced_position_weight: The weight of a replaced position in D_explain's loss. Others have weight 1.
    """

    train_classifier: bool = True
    replacement_rate: float = 0.1
    initial_replacement_rate: float = 0.1
    generator_steps: int = 1
    discriminator_steps: int = 6
    edited_loss_weight: float = 0.1
    replaced_position_weight: float = 2.0
    entropy_bonus: float = 0.02
    generator_learning_rate: float = 5e-4
    d_explain_learning_rate: float = 8e-3

    def get_parameter_groups(self) -> dict[str, ParameterGroups]:
        networks = self.context.networks
        discriminator_groups: ParameterGroups = {networks.d_explain: self.d_explain_learning_rate}
        if self.train_classifier:
            discriminator_groups |= build_classifier_parameter_groups(networks.d_classify, self.learning_rate)
        return {
            "generators": {networks.generators: self.generator_learning_rate},
            "discriminators": discriminator_groups,
        }

    def generate_steps(self, epoch: int) -> Iterator[OptimizerStep]:
        replacement_rate = self._get_replacement_rate(epoch)
        corpus = self.context.training.join_labelled_with_everyday_sample(self.context.rng)
        shard_count = self.discriminator_steps
        # The generators are constant during the discriminator steps, so one call edits all of their batches.
        for ids, labels in self.generate_batches(corpus, size_multiplier=shard_count):
            shards = [get_shard_indices(len(ids), index, shard_count) for index in range(shard_count)]
            for step_index in range(self.generator_steps):
                row_indices = shards[step_index % shard_count]
                yield self.compute_generator_step(ids[row_indices], replacement_rate)
            edited_ids, replaced_mask = self.context.networks.generators.edit_sequences(ids, replacement_rate)
            for row_indices in shards:
                batch = Batch(ids[row_indices], labels[row_indices])
                yield self._compute_discriminator_step(
                    batch, edited_ids[row_indices], replaced_mask[row_indices]
                )

    def compute_validation_score(self) -> float:
        """Return D_classify's AUROC on unedited text if it is trained, and otherwise D_explain's macro-F1."""
        corpus = self.context.validation.join_labelled_with_everyday_sample(self.context.rng)
        if self.train_classifier:
            return self._compute_d_classify_auroc(corpus)
        return self._compute_d_explain_f1(corpus.subsample_evenly(MAX_D_EXPLAIN_VALIDATION_ROWS))

    def compute_generator_step(self, ids: Tensor, replacement_rate: float) -> OptimizerStep:
        """Compute equations 13-15 by REINFORCE, with the batch's mean reward as the baseline."""
        networks = self.context.networks
        edit = networks.generators(ids, replacement_rate)
        with torch.no_grad():
            detection_probabilities = networks.d_explain(edit.ids).sigmoid()
            unedited_probabilities = networks.d_classify.compute_unedited_probability(edit.ids)
            position_rewards = unedited_probabilities.unsqueeze(1) - detection_probabilities
            rewards = position_rewards[edit.replaced_mask].float()
        advantages = rewards - rewards.mean()
        loss = -(advantages * edit.log_prob + self.entropy_bonus * edit.entropy).mean()
        return OptimizerStep("generators", loss, {"reward": rewards.mean()})

    def _compute_classifier_loss(self, batch: Batch, edited_ids: Tensor) -> Tensor:
        """Return D_classify's cross-entropy on `batch`, plus its weighted cross-entropy on `edited_ids`."""
        d_classify = self.context.networks.d_classify
        original_logits, edited_logits = d_classify(torch.cat([batch.ids, edited_ids])).chunk(2)
        original_loss = F.cross_entropy(original_logits, batch.labels)
        edited_loss = F.cross_entropy(edited_logits, d_classify.get_edited_labels(batch.labels))
        return original_loss + self.edited_loss_weight * edited_loss

    def _get_replacement_rate(self, epoch: int) -> float:
        remaining_warmup_fraction = max(1 - epoch / max(self.warmup_epochs, 1), 0)
        initial_excess = self.initial_replacement_rate - self.replacement_rate
        return self.replacement_rate + initial_excess * remaining_warmup_fraction

    def _compute_discriminator_step(
        self, batch: Batch, edited_ids: Tensor, replaced_mask: Tensor
    ) -> OptimizerStep:
        """Compute equations 16-18 with both lambdas equal to 1, and with this phase's loss weights."""
        piece_mask = edited_ids != PAD_ID
        d_explain_loss_sum = F.binary_cross_entropy_with_logits(
            self.context.networks.d_explain(edited_ids),
            replaced_mask.float(),
            weight=piece_mask.float().masked_fill(replaced_mask, self.replaced_position_weight),
            reduction="sum",
        )
        losses = {"D_explain loss": d_explain_loss_sum / piece_mask.sum()}
        if self.train_classifier:
            losses["D_classify loss"] = self._compute_classifier_loss(batch, edited_ids)
        total_loss = torch.stack(list(losses.values())).sum()
        return OptimizerStep("discriminators", total_loss, losses)

    def _compute_d_classify_auroc(self, corpus: Corpus) -> float:
        logits = predict_in_batches(self.context.networks.d_classify.compute_class_logits, corpus.sequences)
        return compute_auroc(corpus.labels, logits.softmax(1).cpu().numpy())

    def _compute_d_explain_f1(self, corpus: Corpus) -> float:
        networks = self.context.networks
        ids = corpus[self.context.get_shard_indices(len(corpus))].to_batch().ids
        edited_ids, replaced_mask = networks.generators.edit_sequences(ids, self.replacement_rate)
        detected_mask = networks.d_explain(edited_ids) > 0
        piece_mask = ids != PAD_ID
        return compute_macro_f1(
            replaced_mask[piece_mask].cpu().numpy(), detected_mask[piece_mask].cpu().numpy()
        )
