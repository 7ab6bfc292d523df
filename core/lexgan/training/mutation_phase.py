"""Training of D_explain on uniformly random mutations of gene sequences, and on unmutated sequences."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from lexgan.networks.generators import build_replacement_mask
from lexgan.text.special_pieces import PAD_ID, SPECIAL_PIECES
from lexgan.training.phase import OptimizerStep, ParameterGroups, Phase

MAX_VALIDATION_ROWS = 2000


def mutate_uniformly(ids: Tensor, replacement_rate: float, base_count: int) -> tuple[Tensor, Tensor]:
    """Replace the fraction `replacement_rate` of each row, at uniformly random positions.

    Each replacement is a different one of the `base_count` most frequent letters.

    Returns:
        The mutated ids and the mask of replaced positions, both `[batch, length]`.
    """
    priorities = torch.rand_like(ids, dtype=torch.float)
    replaced_mask = build_replacement_mask(priorities, ids != PAD_ID, replacement_rate)
    first_base_id = len(SPECIAL_PIECES)
    base_indices = (ids - first_base_id + torch.randint_like(ids, 1, base_count)) % base_count
    return torch.where(replaced_mask, first_base_id + base_indices, ids), replaced_mask


@dataclass
class RandomMutationPhase(Phase):
    """Train only D_explain, on each sequence and a copy with the fraction `replacement_rate` mutated.

    The generators avoid the conserved positions, which are the only ones where a mutation is detectable, so
    they are not used. The loss is unweighted and half of the sequences are unmutated, so that a positive
    logit means that a position is more likely mutated than not.
    """

    replacement_rate: float = 0.1

    def get_parameter_groups(self) -> dict[str, ParameterGroups]:
        return {"D_explain": {self.context.networks.d_explain: self.learning_rate}}

    def generate_steps(self, epoch: int) -> Iterator[OptimizerStep]:
        for ids, _ in self.generate_batches(self.context.training.labelled):
            loss = self._compute_loss(ids)
            yield OptimizerStep("D_explain", loss, {"D_explain loss": loss})

    def compute_validation_score(self) -> float:
        """Return the negated loss."""
        corpus = self.context.validation.labelled.subsample_evenly(MAX_VALIDATION_ROWS)
        ids = corpus[self.context.get_shard_indices(len(corpus))].to_batch().ids
        return -self._compute_loss(ids).item()

    def _compute_loss(self, ids: Tensor) -> Tensor:
        """Compute equation 17 on `ids` `[batch, length]` and on their mutations."""
        networks = self.context.networks
        base_count = networks.config.candidate_piece_count - len(SPECIAL_PIECES)
        mutated_ids, replaced_mask = mutate_uniformly(ids, self.replacement_rate, base_count)
        logits = networks.d_explain(torch.cat([ids, mutated_ids]))
        targets = torch.cat([torch.zeros_like(replaced_mask), replaced_mask])
        return F.binary_cross_entropy_with_logits(logits, targets.float())
