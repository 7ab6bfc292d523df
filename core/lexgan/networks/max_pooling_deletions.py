"""The effect of deleting each word on a max-pooling D_classify, without rescoring the whole post."""

from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F

from lexgan.networks.constant_folding import MatmulConvolution
from lexgan.networks.discriminators import DClassify
from lexgan.networks.layers import gather_deletion_contexts
from lexgan.text.special_pieces import PAD_ID

RECEPTIVE_RADIUS = DClassify.RECEPTIVE_RADIUS
# The features that a deletion changes depend on this many pieces on each side of it.
CONTEXT_LENGTH = 2 * RECEPTIVE_RADIUS


def compute_max_pooling_logit_drops(
    classifier: DClassify, ids: Tensor, rows: Tensor, starts: Tensor, ends: Tensor, max_length: int
) -> Tensor:
    """Return the drop in the rumor logit `[word_count]` when each word `ids[row, start:end]` is deleted."""
    features = classifier.extract_features(ids)
    unchanged_maxima = _pool_unchanged_features(features, rows, starts, ends, max_length)
    context_ids = gather_deletion_contexts(ids, rows, starts, ends, CONTEXT_LENGTH)
    mask = context_ids[:, RECEPTIVE_RADIUS:-RECEPTIVE_RADIUS] != PAD_ID
    first_features = classifier.first(context_ids, mask)[:, 1:-1]
    changed_maxima = cast(MatmulConvolution, classifier.second).convolve_valid(first_features, mask).amax(1)
    original_logits = classifier.reduce_to_rumor_logit(classifier.dense(features.amax(1)))
    edited_logits = classifier.reduce_to_rumor_logit(
        classifier.dense(unchanged_maxima.maximum(changed_maxima))
    )
    return original_logits[rows] - edited_logits


def _pool_unchanged_features(
    features: Tensor, row_indices: Tensor, start_indices: Tensor, end_indices: Tensor, max_length: int
) -> Tensor:
    """Return the maxima `[word_count, 64]` of the features that each deletion leaves unchanged.

    `features` `[batch, length, 64]` must be non-negative, because it is padded with zeros. The maxima of all
    prefixes and suffixes come from a parallel scan, in which each step doubles the span covered.
    """
    batch_size = features.shape[0]
    length = features.shape[1]
    # [length, 2 * batch, 64]: every row, then every row reversed, whose prefixes are the row's suffixes.
    maxima = torch.cat([features, features.flip(1)]).transpose(0, 1)
    for step in range((max_length - 1).bit_length()):
        maxima = maxima.maximum(F.pad(maxima, (0, 0, 0, 0, 2**step, 0))[:length])
    # After this shift, position `i` covers only the features that pieces at index >= `i` do not affect.
    maxima = F.pad(maxima, (0, 0, 0, 0, RECEPTIVE_RADIUS + 1, 0)).flatten(0, 1)
    prefix_maxima = maxima[2 * batch_size * start_indices + row_indices]
    suffix_maxima = maxima[2 * batch_size * (length - end_indices) + batch_size + row_indices]
    return prefix_maxima.maximum(suffix_maxima)
