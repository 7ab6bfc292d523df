"""The surprisal of a text under a bigram language model of the gate's training text."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lexgan.text.special_pieces import PAD_ID

BIGRAM_BUCKET_COUNT = 2**19 - 1
QUANTIZATION_STEP = 0.05  # nats per unit of `Surprisal.relief`
MIN_STANDARD_DEVIATION = 0.1


class Surprisal(nn.Module):
    """Outputs surprisal `[batch]`, in standard deviations of held-out text. It is zero before `fit`.

    A piece's surprisal is `alone[piece] + after[previous] - relief[bucket(previous, piece)]`.

    The attribute names are tensor names in stored models. `fit` leaves the bigram terms at zero: only stored
    models of format 1's default recipe have them.

    Attributes:
        alone: Each piece's unigram surprisal, minus the mean surprisal of held-out pieces.
        after: For each previous piece, the back-off penalty of an unseen bigram.
        relief: For each hash bucket, the reduction for a seen bigram, in units of `QUANTIZATION_STEP`.
        scale: The reciprocal of the standard deviation over held-out texts.
    """

    alone: Tensor
    after: Tensor
    relief: Tensor
    scale: Tensor

    def __init__(self, piece_count: int) -> None:
        super().__init__()
        self.register_buffer("alone", torch.zeros(piece_count))
        self.register_buffer("after", torch.zeros(piece_count))
        self.register_buffer("relief", torch.zeros(BIGRAM_BUCKET_COUNT, dtype=torch.uint8))
        self.register_buffer("scale", torch.ones(()))

    def forward(self, ids: Tensor) -> Tensor:
        mask = ids != PAD_ID
        total_surprisal = (self._compute_piece_surprisals(ids) * mask).sum(1)
        lengths = mask.sum(1).clamp(min=1).to(self.scale)
        # Dividing by the square root keeps one rare word from making a short post anomalous.
        return total_surprisal / lengths.sqrt() * self.scale

    def fit(self, training_ids: Tensor, held_out_ids: Tensor) -> None:
        """Estimate the unigram model from `training_ids`, and standardise the output on `held_out_ids`.

        Both are padded ids `[text_count, length]`.
        """
        piece_counts = training_ids[training_ids != PAD_ID].bincount(minlength=len(self.alone)) + 1.0
        unigram_probabilities = piece_counts / piece_counts.sum()
        self.alone.copy_(-unigram_probabilities.log())
        self.alone -= self._compute_piece_surprisals(held_out_ids)[held_out_ids != PAD_ID].mean()
        self.scale.fill_(1)
        self.scale /= self(held_out_ids).std().clamp(min=MIN_STANDARD_DEVIATION)

    def _compute_piece_surprisals(self, ids: Tensor) -> Tensor:
        previous_ids = _get_previous_ids(ids)
        reductions = self.relief[_hash_bigrams(previous_ids, ids)].to(self.scale) * QUANTIZATION_STEP
        return self.alone[ids] + self.after[previous_ids] - reductions


def _get_previous_ids(ids: Tensor) -> Tensor:
    return F.pad(ids[:, :-1], (1, 0), value=PAD_ID)


def _hash_bigrams(previous_ids: Tensor, next_ids: Tensor) -> Tensor:
    return (previous_ids * 40_503 + next_ids * 2_654_435_761) % BIGRAM_BUCKET_COUNT
