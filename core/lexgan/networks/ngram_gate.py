"""The default recipe's anomaly gate: a classifier over the pooled features of pieces and piece bigrams."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lexgan.text.special_pieces import BLANK_ID, PAD_ID

PIECE_FEATURE_COUNT = 4
HIDDEN_SIZE = 32
BIGRAM_KEY_COUNT = 2**16
PIECE_DROPOUT = 0.2
BIGRAM_DROPOUT = 0.5
# Added to the length that the features are divided by, so that a few pieces are only weak evidence.
LENGTH_SMOOTHING = 4
SIGMOID_TEMPERATURE = 3.0  # keeps anomaly scores from saturating at 0 or 1


class NgramGate(nn.Module):
    """Scores how unlike the training text's language a sequence is, whatever its subject.

    Attributes:
        piece_features: One row per piece. It starts at zero, so a piece that is never trained is neutral.
        bigram_features: One value per hash bucket of bigrams.
        bigram_keys: A random integer per piece, `[piece_count]`. A bigram's bucket is the difference of its
            two keys, so the buckets stay valid when the vocabulary is reordered.
        limit: The anomaly logit at which the anomaly score is 0.5.
    """

    bigram_keys: Tensor
    limit: Tensor

    def __init__(self, piece_count: int) -> None:
        super().__init__()
        self.piece_features = nn.Embedding(piece_count, PIECE_FEATURE_COUNT, padding_idx=PAD_ID)
        self.bigram_features = nn.Embedding(2 * BIGRAM_KEY_COUNT, 1)
        nn.init.zeros_(self.piece_features.weight)
        nn.init.zeros_(self.bigram_features.weight)
        self.head = nn.Sequential(
            nn.Linear(PIECE_FEATURE_COUNT + 2, HIDDEN_SIZE), nn.ReLU(), nn.Linear(HIDDEN_SIZE, 1)
        )
        self.register_buffer("bigram_keys", torch.randint(BIGRAM_KEY_COUNT, (piece_count,)).int())
        self.register_buffer("limit", torch.zeros(()))

    def forward(self, ids: Tensor) -> Tensor:
        """Return anomaly scores `[batch]` in [0, 1].

        A score is at least the fraction of the row that the tokenizer could not encode (`BLANK_ID`).
        """
        mask = (ids != PAD_ID).to(self.limit)
        unencodable_fraction = (ids == BLANK_ID).to(self.limit).sum(1) / mask.sum(1).clamp(min=1)
        margins = self.compute_anomaly_logit(ids) - self.limit
        return (margins / SIGMOID_TEMPERATURE).sigmoid().maximum(unencodable_fraction)

    def compute_anomaly_logit(self, ids: Tensor) -> Tensor:
        """Return the log-odds `[batch]` that each row of `ids` `[batch, length]` is anomalous."""
        mask = (ids != PAD_ID).to(self.limit)
        lengths = mask.sum(1, keepdim=True)
        keys = self.bigram_keys[ids]
        buckets = keys - F.pad(keys[:, :-1], (1, 0)) + BIGRAM_KEY_COUNT
        piece_features = self.piece_features(ids)
        bigram_features = self.bigram_features(buckets).flatten(1)
        if self.training:
            piece_features = F.dropout1d(piece_features, PIECE_DROPOUT)
            bigram_features = F.dropout(bigram_features, BIGRAM_DROPOUT)
        sums = torch.cat([piece_features.sum(1), (bigram_features * mask).sum(1, keepdim=True), lengths], 1)
        logits: Tensor = self.head(sums / (lengths + LENGTH_SMOOTHING))
        return logits.squeeze(1)

    def reorder_pieces(self, old_ids: Tensor) -> NgramGate:
        """Return a copy for a permuted vocabulary, in which piece `i` had the id `old_ids[i]`."""
        gate = deepcopy(self)
        gate.piece_features.weight.data = self.piece_features.weight.data[old_ids]
        gate.bigram_keys = self.bigram_keys[old_ids]
        return gate
