"""Layers shared by several networks. In each, a row's output is independent of how much it is padded."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lexgan.text.special_pieces import PAD_ID


class PretrainedVectors(nn.Module):
    """The frozen embedding `table` `[piece_count, embedding_dim]` that all of a model's networks share.

    It is left out of `state_dict`, so that a model stores it once.
    """

    table: Tensor

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.register_buffer("table", table.float(), persistent=False)


class Embedding(nn.Module):
    """The shared vectors, plus one network's learned offsets for the first `tuned_piece_count` pieces.

    The vocabulary lists the training text's pieces first, so this is equivalent to fine-tuning a copy of the
    whole table, without an optimiser step over the rows that receive no gradient.

    Attributes:
        embedding_dim: The number of leading dimensions that are used: at most `max_dim`.
        shift: The offsets `[tuned_piece_count, embedding_dim]`, or None if no piece is fine-tuned.
    """

    def __init__(
        self, vectors: PretrainedVectors, tuned_piece_count: int, max_dim: int | None = None
    ) -> None:
        super().__init__()
        self.vectors = vectors
        self.embedding_dim = vectors.table[:, :max_dim].shape[1]
        self.shift = (
            nn.Parameter(torch.zeros(tuned_piece_count, self.embedding_dim)) if tuned_piece_count else None
        )

    def forward(self, ids: Tensor) -> Tensor:
        embedded = F.embedding(ids, self.get_pretrained_table())
        if self.shift is None:
            return embedded
        tuned_ids = ids.where(ids < len(self.shift), PAD_ID)
        return embedded + F.embedding(tuned_ids, self.shift, padding_idx=PAD_ID)

    def get_pretrained_table(self) -> Tensor:
        """Return the pretrained vectors `[piece_count, embedding_dim]`."""
        return self.vectors.table[:, : self.embedding_dim]

    def compute_table(self) -> Tensor:
        """Return the embeddings of all pieces, offsets included: `[piece_count, embedding_dim]`."""
        table = self.get_pretrained_table()
        if self.shift is None:
            return table
        untuned_piece_count = len(table) - len(self.shift)
        return table + F.pad(self.shift, (0, 0, 0, untuned_piece_count))


class Convolution(nn.Module):
    """A 1-D convolution followed by ReLU.

    Attributes:
        filters: The convolution's weights, as a `Conv2d` of height 1.
    """

    def __init__(self, in_channels: int, out_channels: int, window_size: int) -> None:
        super().__init__()
        self.window_size = window_size
        self.filters = nn.Conv2d(in_channels, out_channels, (1, window_size), padding=(0, window_size // 2))

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """Map `[batch, length, in_channels]` to `[batch, length, out_channels]`.

        Where `mask` `[batch, length]` is false, `inputs` must be zero and the output is zero.
        """
        # Viewed as a channels-last image, the input needs no copy.
        image = inputs.transpose(1, 2).unsqueeze(2)
        outputs: Tensor = self.filters(image).squeeze(2).transpose(1, 2)
        outputs = outputs[:, : mask.shape[1]]  # an even window size yields one extra position
        return (outputs * mask.unsqueeze(2).to(outputs.dtype)).relu_()


class BiLSTM(nn.Module):
    """A bidirectional LSTM that reverses each row within its own length.

    On a CPU this is several times faster than packed sequences.

    Attributes:
        ahead: The forward LSTM.
        back: The backward LSTM.
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.ahead = nn.LSTM(input_size, hidden_size, batch_first=True)
        self.back = nn.LSTM(input_size, hidden_size, batch_first=True)

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """Map `[batch, length, input_size]` to `[batch, length, 2 * hidden_size]`."""
        positions = torch.arange(mask.shape[1], device=mask.device)
        flat_indices = torch.arange(mask.numel(), device=mask.device).view_as(mask)
        offsets_to_reversed = (mask.sum(1, keepdim=True) - 1 - 2 * positions) * mask
        reversed_indices = (flat_indices + offsets_to_reversed).flatten()

        def reverse_rows(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, reversed_indices).view(values.shape)

        forward_states = self.ahead(inputs)[0]
        backward_states = reverse_rows(self.back(reverse_rows(inputs))[0])
        return torch.cat([forward_states, backward_states], dim=2)


class Tagger(nn.Module):
    """The paper's EM-32-32-16-OUT sequence tagger.

    Attributes:
        first: The first BiLSTM layer.
        second: The second BiLSTM layer.
        dense: The output head, applied at each position.
    """

    def __init__(self, embedding: Embedding) -> None:
        super().__init__()
        self.embedding = embedding
        self.first = BiLSTM(embedding.embedding_dim, 32)
        self.second = BiLSTM(64, 32)
        self.dense = nn.Sequential(nn.Linear(64, 16), nn.ReLU(), nn.Linear(16, 1))

    def forward(self, ids: Tensor) -> Tensor:
        """Return one logit per position: `[batch, length]`."""
        mask = ids != PAD_ID
        states = self.first(self.embedding(ids), mask)
        logits: Tensor = self.dense(self.second(states, mask))
        return logits.squeeze(2)


def gather_deletion_contexts(ids: Tensor, rows: Tensor, starts: Tensor, ends: Tensor, radius: int) -> Tensor:
    """Return `[word_count, 2 * radius]`: the pieces before, then after, each word `ids[row, start:end]`."""
    padded_ids = F.pad(ids, (radius, radius), value=PAD_ID)
    offsets = torch.arange(radius, device=ids.device)
    positions = torch.cat([starts.unsqueeze(1) + offsets, ends.unsqueeze(1) + (offsets + radius)], 1)
    return padded_ids[rows].gather(1, positions)
