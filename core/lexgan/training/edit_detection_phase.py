"""Training and calibration of the default recipe's D_explain, on plausible edits and on unedited text."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lexgan.networks.batching import predict_in_batches
from lexgan.networks.convolutional_tagger import ConvolutionalTagger
from lexgan.networks.parallel_generators import compute_infilling_loss, sample_blanks, sample_replacements
from lexgan.text.special_pieces import PAD_ID
from lexgan.training.batching import Corpora, Corpus
from lexgan.training.phase import OptimizerStep, ParameterGroups, Phase

MAX_EPOCH_ROW_COUNT = 20_000
MAX_VALIDATION_ROW_COUNT = 1000
UNEDITED_ROW_FRACTION = 0.15
# A large language model writes rarer words than G_replace does. These two settings imitate that.
SAMPLING_TEMPERATURE = 2.5
RARE_REPLACEMENT_RATE = 0.5
NEW_NAME_RATE = 0.1  # the fraction of rare pieces that are exchanged for others, and still count as original
CLEAN_MARKED_RATE = 0.003  # the fraction of unedited validation posts that have a suspicion above 0.5


@dataclass
class EditDetectionPhase(Phase):
    """Train G_replace as a masked language model, and D_explain to find the pieces that it samples.

    The positions are uniformly random, so D_explain can't learn G_where's preferences instead.
    """

    name: str = "D_explain"
    epochs: int = 5
    learning_rate: float = 4e-3
    batch_size: int = 128
    max_batch_scale: int = 8
    replacement_rate: float = 0.15

    def get_parameter_groups(self) -> dict[str, ParameterGroups]:
        networks = self.context.networks
        modules = (networks.parallel_generators.g_replace, networks.d_explain)
        return {"all": dict.fromkeys(modules, self.learning_rate)}

    def generate_steps(self, epoch: int) -> Iterator[OptimizerStep]:
        corpus = self._sample_corpus(self.context.training, MAX_EPOCH_ROW_COUNT)
        for batch in self.generate_batches(corpus):
            detection_loss, infilling_loss = self._compute_losses(batch.ids)
            metrics = {"D_explain loss": detection_loss, "G_replace loss": infilling_loss}
            yield OptimizerStep("all", detection_loss + infilling_loss, metrics)

    def compute_validation_score(self) -> float:
        """Return the negated sum of both losses. D_explain's alone rises as G_replace improves."""
        corpus = self._sample_corpus(self.context.validation, MAX_VALIDATION_ROW_COUNT)
        ids = corpus[self.context.get_shard_indices(len(corpus))].to_batch().ids
        return -torch.stack(self._compute_losses(ids)).sum().item()

    def _sample_corpus(self, corpora: Corpora, row_count: int) -> Corpus:
        """Return up to `row_count` rows, about half of them labelled posts."""
        rng = self.context.rng
        other_rows = corpora.everyday + corpora.unlabelled
        return corpora.labelled.sample_rows(row_count // 2, rng) + other_rows.sample_rows(row_count // 2, rng)

    def _compute_losses(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Edit `ids`, and return the losses of D_explain and of G_replace."""
        networks = self.context.networks
        mask = ids != PAD_ID
        is_rare = ids >= networks.config.candidate_piece_count
        ids = self._mix_in_rare_pieces(ids, NEW_NAME_RATE).where(is_rare, ids)
        blanks = sample_blanks(torch.zeros_like(ids, dtype=torch.float32), mask, self.replacement_rate)
        original_ids = ids.gather(1, blanks.positions)
        infilling_logits = networks.parallel_generators.g_replace(ids, blanks)
        new_ids, _ = sample_replacements(infilling_logits.detach() / SAMPLING_TEMPERATURE, original_ids)
        new_ids = self._mix_in_rare_pieces(new_ids, RARE_REPLACEMENT_RATE)
        is_edited_row = torch.rand(len(ids), 1, device=ids.device) >= UNEDITED_ROW_FRACTION
        edited_ids = blanks.fill_positions(ids, new_ids.where(is_edited_row, original_ids))
        detection_loss = compute_detection_loss(networks.d_explain(edited_ids), edited_ids != ids, mask)
        return detection_loss, compute_infilling_loss(infilling_logits, original_ids, blanks)

    def _mix_in_rare_pieces(self, ids: Tensor, rate: float) -> Tensor:
        """Replace the fraction `rate` of `ids` with pieces that G_replace can't write, by Zipf's law."""
        networks = self.context.networks
        last_id = len(networks.vectors.table) - 1
        first_rare_id = min(networks.config.candidate_piece_count, last_id)
        quantiles, draws = torch.rand(2, *ids.shape, device=ids.device)
        rare_ids: Tensor = (first_rare_id * (last_id / first_rare_id) ** quantiles).long()
        return rare_ids.where(draws < rate, ids)


def compute_detection_loss(logits: Tensor, is_replaced: Tensor, mask: Tensor) -> Tensor:
    """Return D_explain's mean cross-entropy where `mask` is true. All inputs are `[batch, length]`."""
    loss_sum = F.binary_cross_entropy_with_logits(logits, is_replaced.float(), mask.float(), reduction="sum")
    return loss_sum / mask.sum()


def calibrate_suspicion(d_explain: ConvolutionalTagger, clean_corpus: Corpus) -> None:
    """Lower D_explain's bias until at most `CLEAN_MARKED_RATE` of `clean_corpus` has a marked piece."""

    def compute_max_logits(ids: Tensor) -> Tensor:
        max_logits: Tensor = d_explain(ids).masked_fill(ids == PAD_ID, -torch.inf).amax(1)
        return max_logits

    max_logits = predict_in_batches(compute_max_logits, clean_corpus.sequences)
    d_explain.out.bias.data -= max(float(np.quantile(max_logits, 1 - CLEAN_MARKED_RATE, method="higher")), 0)
