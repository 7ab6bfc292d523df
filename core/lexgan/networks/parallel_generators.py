"""The default recipe's G_where and G_replace, which edit all positions at once.

Every tensor's shape depends only on the batch's shape, so a GPU never waits for the host.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lexgan.networks.convolutional_tagger import ConvolutionalTagger
from lexgan.networks.generators import MASKED_LOGIT, sample_categorical
from lexgan.networks.layers import Embedding
from lexgan.text.special_pieces import BLANK_ID, PAD_ID, SPECIAL_PIECES

G_WHERE_FILTER_COUNT = 16
CONTEXT_RADIUS = 3
HIDDEN_SIZE = 256


class Blanks(NamedTuple):
    """The positions to replace, `[batch, slot_count]`. A short row leaves its last slots unused."""

    positions: Tensor
    is_used: Tensor

    def fill_positions(self, rows: Tensor, values: Tensor) -> Tensor:
        """Return a copy of `rows` `[batch, length]` with `values` `[batch, slot_count]` in the used slots."""
        return rows.scatter(1, self.positions, values.where(self.is_used, rows.gather(1, self.positions)))


def sample_blanks(log_probs: Tensor, mask: Tensor, replacement_rate: float) -> Blanks:
    """Sample the fraction `replacement_rate` of each row's positions, and at least one, by Gumbel top-k.

    `log_probs` and `mask`, which is false at padding, are `[batch, length]`.
    """
    slot_count = max(round(mask.shape[1] * replacement_rate), 1)
    priorities = log_probs.detach() - torch.empty_like(log_probs).exponential_().log()
    positions = priorities.masked_fill(~mask, -torch.inf).topk(slot_count).indices
    blank_counts = (mask.sum(1, keepdim=True) * replacement_rate).round().clamp(min=1)
    return Blanks(positions, torch.arange(slot_count, device=mask.device) < blank_counts)


class ContextInfiller(nn.Module):
    """A masked language model over the `CONTEXT_RADIUS` pieces on either side of a blank and the post's mean.

    It predicts the first `candidate_piece_count` pieces. A candidate's output vector is its embedding.
    """

    def __init__(self, embedding: Embedding, candidate_piece_count: int) -> None:
        super().__init__()
        self.embedding = embedding
        embedding_dim = embedding.embedding_dim
        self.encoder = nn.Sequential(
            nn.Linear((2 * CONTEXT_RADIUS + 2) * embedding_dim, HIDDEN_SIZE),
            nn.GELU(),
            nn.Linear(HIDDEN_SIZE, embedding_dim),
        )
        # The pieces are sorted by frequency, so Zipf's law gives their initial log-probabilities.
        self.bias = nn.Parameter(-torch.arange(1, candidate_piece_count + 1).log())

    def forward(self, ids: Tensor, blanks: Blanks) -> Tensor:
        """Return the candidates' logits `[batch, slot_count, candidate_piece_count]`."""
        blanked_ids = blanks.fill_positions(ids, torch.full_like(blanks.positions, BLANK_ID))
        padded_ids = F.pad(blanked_ids, (CONTEXT_RADIUS, CONTEXT_RADIUS), value=PAD_ID)
        offsets = torch.arange(2 * CONTEXT_RADIUS + 1, device=ids.device)
        window_ids = padded_ids.gather(1, (blanks.positions.unsqueeze(2) + offsets).flatten(1))
        windows = self.embedding(window_ids).view(*blanks.positions.shape, -1)
        post_sums = F.embedding(blanked_ids, self.embedding.get_pretrained_table()).sum(1)
        post_vectors = post_sums / (ids != PAD_ID).sum(1, keepdim=True).sqrt()
        inputs = torch.cat([windows, post_vectors.unsqueeze(1).expand(-1, windows.shape[1], -1)], 2)
        candidate_vectors = self.embedding(torch.arange(len(self.bias), device=ids.device))
        states = self.encoder(inputs) / self.embedding.embedding_dim**0.5
        return F.linear(states, candidate_vectors, self.bias).float()


def compute_infilling_loss(logits: Tensor, original_ids: Tensor, blanks: Blanks) -> Tensor:
    """Return the mean cross-entropy of the blanked pieces `original_ids` that are among the candidates."""
    is_predictable = blanks.is_used & (original_ids < logits.shape[2])
    targets = original_ids.where(is_predictable, PAD_ID)
    loss_sum = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=PAD_ID, reduction="sum")
    return loss_sum / is_predictable.sum().clamp(min=1)


def sample_replacements(logits: Tensor, original_ids: Tensor) -> tuple[Tensor, Tensor]:
    """Sample a piece that is neither special nor the original one for each slot.

    Returns:
        The pieces' ids and their log-probabilities, both `[batch, slot_count]`.
    """
    candidate_ids = torch.arange(logits.shape[2], device=logits.device)
    is_excluded = (candidate_ids < len(SPECIAL_PIECES)) | (candidate_ids == original_ids.unsqueeze(2))
    log_probs = logits.masked_fill(is_excluded, MASKED_LOGIT).log_softmax(2)
    sampled_ids = sample_categorical(log_probs.detach().flatten(0, 1)).view_as(original_ids)
    return sampled_ids, log_probs.gather(2, sampled_ids.unsqueeze(2)).squeeze(2)


class ParallelGenerators(nn.Module):
    """Holds G_where and G_replace."""

    def __init__(
        self, where_embedding: Embedding, replace_embedding: Embedding, candidate_count: int
    ) -> None:
        super().__init__()
        self.g_where = ConvolutionalTagger(where_embedding, G_WHERE_FILTER_COUNT)
        self.g_replace = ContextInfiller(replace_embedding, candidate_count)
