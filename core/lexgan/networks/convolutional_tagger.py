"""The default recipe's sequence tagger, which is the architecture of its D_explain and G_where."""

from torch import Tensor, nn

from lexgan.networks.layers import Convolution, Embedding
from lexgan.text.special_pieces import PAD_ID

WINDOW_SIZE = 3


class ConvolutionalTagger(nn.Module):
    """Two convolutions with `filter_count` channels. The second also takes the post's mean features.

    Attributes:
        context: The projection of the first convolution's mean output, which scales each channel.
    """

    def __init__(self, embedding: Embedding, filter_count: int) -> None:
        super().__init__()
        self.embedding = embedding
        self.first = Convolution(embedding.embedding_dim, filter_count, WINDOW_SIZE)
        self.context = nn.Linear(filter_count, filter_count)
        self.second = Convolution(filter_count, filter_count, WINDOW_SIZE)
        self.out = nn.Linear(filter_count, 1)

    def forward(self, ids: Tensor) -> Tensor:
        """Return one logit per position: `[batch, length]`."""
        mask = ids != PAD_ID
        features = self.first(self.embedding(ids), mask)
        lengths = mask.sum(1, keepdim=True).clamp(min=1)
        context_gains = 1 + self.context(features.sum(1) / lengths).tanh()
        logits: Tensor = self.out(self.second(features * context_gains.unsqueeze(1), mask))
        return logits.squeeze(2)
