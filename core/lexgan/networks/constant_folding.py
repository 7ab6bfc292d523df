"""Inference-only forms of the convolutions, which ONNX Runtime can largely constant-fold at load time."""

from copy import deepcopy
from functools import reduce
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lexgan.networks.anomaly_gate import AnomalyGate
from lexgan.networks.container import Networks
from lexgan.networks.layers import Convolution, Embedding
from lexgan.text.special_pieces import PAD_ID

# The contribution of padding at the window's centre. ReLU then outputs zero, so no mask is needed.
PADDING_CONTRIBUTION = -1e9


class PassthroughEmbedding(nn.Module):
    """Replaces an `Embedding` whose consumers are `LookupConvolution`s, and passes the ids on unchanged.

    It holds the embedding's tensors under their original names.
    """

    def __init__(self, embedding: Embedding) -> None:
        super().__init__()
        self.vectors = embedding.vectors
        self.shift = embedding.shift

    def forward(self, ids: Tensor) -> Tensor:
        return ids


class LookupConvolution(nn.Module):
    """An `Embedding` and a `Convolution`, fused into one table lookup per window offset."""

    def __init__(self, convolution: Convolution, embedding: Embedding) -> None:
        super().__init__()
        self.window_size = convolution.window_size
        self.filters = convolution.filters
        # A bound method, because a submodule would give the embedding's tensors a second name.
        self._compute_embedding_table = embedding.compute_table
        self._cached_tables: list[Tensor] | None = None

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        """Map ids `[batch, length]` to `[batch, length, out_channels]`. `mask` is unused."""
        return self.convolve_valid(F.pad(ids, _get_same_padding(self.window_size), value=PAD_ID))

    def convolve_valid(self, ids: Tensor) -> Tensor:
        """Convolve `ids` without padding, which shortens them by `window_size - 1`."""
        ids_by_offset = _slice_window_offsets(ids, self.window_size)
        tables = self._cached_tables or self._compute_tables()
        contributions = map(F.embedding, ids_by_offset, tables, strict=True)
        return reduce(torch.add, contributions).relu()

    def cache_tables(self) -> None:
        """Compute the lookup tables once. The weights must not change or move to another device afterwards.

        Do not call this before an ONNX export, which would then store the tables instead of the weights.
        """
        self._cached_tables = self._compute_tables()

    def _compute_tables(self) -> list[Tensor]:
        """Return one table `[piece_count, out_channels]` per window offset. The first includes the bias."""
        weight, bias = self.filters.parameters()
        embedding_table = self._compute_embedding_table()
        tables = [
            F.linear(embedding_table, weight[:, :, 0, offset], bias if offset == 0 else None)
            for offset in range(self.window_size)
        ]
        centre_offset = self.window_size // 2
        centre_table = tables[centre_offset]
        padding_row = torch.full_like(centre_table[:1], PADDING_CONTRIBUTION)
        tables[centre_offset] = torch.cat([padding_row, centre_table[1:]])
        return tables


class MatmulConvolution(nn.Module):
    """A `Convolution` computed as one matrix product, which avoids two transpositions."""

    def __init__(self, convolution: Convolution) -> None:
        super().__init__()
        self.window_size = convolution.window_size
        self.filters = convolution.filters

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        return self.convolve_valid(F.pad(inputs, (0, 0, *_get_same_padding(self.window_size))), mask)

    def convolve_valid(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """Convolve `inputs` `[batch, length, in_channels]` without padding.

        `mask` has the output's positions: `[batch, length - window_size + 1]`.
        """
        weight, bias = self.filters.parameters()
        windows = torch.cat(_slice_window_offsets(inputs, self.window_size), 2).view(-1, weight[0].numel())
        outputs = F.linear(windows, weight.permute(0, 2, 3, 1).flatten(1), bias).relu()
        return outputs.view(mask.shape[0], -1, len(bias)) * mask.unsqueeze(2)


def create_foldable_copy(networks: Networks) -> Networks:
    """Return an inference-only copy of `networks` with the same outputs and the same tensor names."""
    foldable = deepcopy(networks).eval().requires_grad_(False)
    _fuse_embedding(foldable.d_classify, ["first"])
    if isinstance(foldable.gate, AnomalyGate):
        discriminator = foldable.gate.discriminator
        convolution_count = len(discriminator.convolutions)
        _fuse_embedding(discriminator, [f"convolutions.{index}" for index in range(convolution_count)])
        two_layer_network: nn.Module = foldable.d_classify
    else:
        _fuse_embedding(foldable.d_explain, ["first"])
        two_layer_network = foldable.d_explain
    two_layer_network.second = MatmulConvolution(cast(Convolution, two_layer_network.second))
    return foldable


def _fuse_embedding(network: nn.Module, convolution_names: list[str]) -> None:
    """Fuse `network.embedding` into the named convolutions, which must be its only consumers."""
    embedding = cast(Embedding, network.embedding)
    for name in convolution_names:
        convolution = cast(Convolution, network.get_submodule(name))
        network.set_submodule(name, LookupConvolution(convolution, embedding))
    network.embedding = PassthroughEmbedding(embedding)


def _get_same_padding(window_size: int) -> tuple[int, int]:
    """Return the left and right padding that keeps a sequence's length."""
    return window_size // 2, (window_size - 1) // 2


def _slice_window_offsets(padded: Tensor, window_size: int) -> list[Tensor]:
    """Return, for each offset in a window that slides along dimension 1, the elements at that offset."""
    return [padded[:, offset : offset + 1 - window_size or None] for offset in range(window_size)]
