"""The anomaly paper's semi-supervised TextGAN (section II)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lexgan.networks.config import GateConfig
from lexgan.networks.layers import Convolution, Embedding

NOISE_DIM = 16
SOFT_ARGMAX_SHARPNESS = 100.0
MEAN_POOLING_GAIN = 3.0  # scales a mean to about the size of a maximum, so that both train equally fast


class DiscriminatorActivations(NamedTuple):
    """The outputs of the discriminator's layers.

    Attributes:
        pooled: `[batch, convolution_count, filter_count]`.
        hidden: `[batch, filter_count]`.
        logits: `[batch, class_count + 1]`. The last class is generated text.
    """

    pooled: Tensor
    hidden: Tensor
    logits: Tensor


class TextDiscriminator(nn.Module):
    """A CNN with parallel window sizes that classifies text as one of `class_count` classes or as generated.

    Attributes:
        hidden: The hidden layer over the pooled features.
        out: The output layer.
        noise: Reconstructs the generator's noise from the pooled features.
    """

    def __init__(self, embedding: Embedding, config: GateConfig, class_count: int) -> None:
        super().__init__()
        feature_count = len(config.window_sizes) * config.filter_count
        self.pooling = config.pooling
        self.embedding = embedding
        self.word_dropout = nn.Dropout1d(0.25)
        self.convolutions = nn.ModuleList(
            Convolution(embedding.embedding_dim, config.filter_count, window_size)
            for window_size in config.window_sizes
        )
        self.hidden = nn.Sequential(nn.Dropout(0.3), nn.Linear(feature_count, config.filter_count), nn.Tanh())
        self.out = nn.Linear(config.filter_count, class_count + 1)
        self.noise = nn.Linear(feature_count, NOISE_DIM)

    def forward(self, embedded: Tensor, mask: Tensor) -> DiscriminatorActivations:
        """Classify `embedded` `[batch, length, embedding_dim]`: the generator outputs embeddings, not ids."""
        embedded = self.word_dropout(embedded)
        pooled = torch.stack(
            [self._pool_features(convolution(embedded, mask), mask) for convolution in self.convolutions], 1
        )
        hidden = self.hidden(pooled.flatten(1))
        return DiscriminatorActivations(pooled, hidden, self.out(hidden))

    def _pool_features(self, features: Tensor, mask: Tensor) -> Tensor:
        if self.pooling == "max":
            return features.amax(1)
        return features.sum(1) * MEAN_POOLING_GAIN / mask.sum(1, keepdim=True).clamp(min=1)


class TextGenerator(nn.Module):
    """An LSTM that maps noise to a sequence of embeddings, through a differentiable soft-argmax.

    Attributes:
        out: The projection from the LSTM state to the candidate pieces' logits.
    """

    def __init__(self, embedding_dim: int, candidate_piece_count: int) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(embedding_dim + NOISE_DIM, 32)
        self.out = nn.Linear(32, candidate_piece_count)

    def forward(self, noise: Tensor, candidate_embeddings: Tensor, length: int) -> Tensor:
        """Generate `[batch, length, embedding_dim]` from `noise` `[batch, NOISE_DIM]`.

        `candidate_embeddings` is `[candidate_piece_count, embedding_dim]`.
        """
        outputs = [noise.new_zeros(len(noise), candidate_embeddings.shape[1])]
        state = None
        for _ in range(length):
            # Without `detach`, the gradient would overflow through the chain of sharp softmaxes.
            state = self.cell(torch.cat([outputs[-1].detach(), noise], 1), state)
            candidate_weights = (SOFT_ARGMAX_SHARPNESS * self.out(state[0])).softmax(1)
            outputs.append(candidate_weights @ candidate_embeddings)
        return torch.stack(outputs[1:], 1)
