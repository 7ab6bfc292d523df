"""The two computations that a verdict needs, as torch modules that are exported to ONNX or run on a GPU."""

from typing import cast

import torch
from torch import Tensor, nn

from lexgan.networks.container import Networks
from lexgan.networks.discriminators import DClassify
from lexgan.networks.max_pooling_deletions import compute_max_pooling_logit_drops
from lexgan.networks.span_classifier import SpanClassifier
from lexgan.networks.span_deletions import compute_span_logit_drops


class InferenceGraph(nn.Module):
    """Wraps the output of `create_foldable_copy`, naming its tensors as `weights.safetensors` does."""

    def __init__(self, networks: Networks) -> None:
        super().__init__()
        self.register_buffer("vectors", networks.vectors.table)
        self.gate = networks.gate
        self.d_explain = networks.d_explain
        self.d_classify = networks.d_classify
        self.max_length = networks.config.max_length


class ScoringGraph(InferenceGraph):
    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rumor logits and the anomaly scores, both `[batch]`."""
        return self.d_classify.compute_rumor_logit(ids), self.gate(ids)


class ExplainingGraph(InferenceGraph):
    def forward(
        self, ids: Tensor, row_indices: Tensor, start_indices: Tensor, end_indices: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Explain each word `ids[row_index, start_index:end_index]`.

        Returns:
            The drop in the rumor logit when the word is deleted, and its suspicion, which is D_explain's
            highest probability over its pieces. Both are `[word_count]`.
        """
        words = (row_indices, start_indices, end_indices)
        if isinstance(self.d_classify, SpanClassifier):
            logit_drops = compute_span_logit_drops(self.d_classify, ids, *words)
        else:
            classifier = cast(DClassify, self.d_classify)
            logit_drops = compute_max_pooling_logit_drops(classifier, ids, *words, self.max_length)
        positions = torch.arange(ids.shape[1], device=ids.device)
        word_mask = (positions >= start_indices.unsqueeze(1)) & (positions < end_indices.unsqueeze(1))
        suspicions = (self.d_explain(ids).sigmoid()[row_indices] * word_mask).amax(1)
        return logit_drops, suspicions
