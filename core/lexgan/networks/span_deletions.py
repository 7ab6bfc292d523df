"""The effect of deleting each word on a `SpanClassifier`, without rescoring the whole post."""

from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F

from lexgan.networks.constant_folding import LookupConvolution
from lexgan.networks.layers import gather_deletion_contexts
from lexgan.networks.span_classifier import SpanClassifier
from lexgan.text.special_pieces import PAD_ID

CONTEXT_LENGTH = 2  # a deletion rescores the piece on each side of it, which depends on one more


def compute_span_logit_drops(
    classifier: SpanClassifier, ids: Tensor, rows: Tensor, starts: Tensor, ends: Tensor
) -> Tensor:
    """Return the drop in the rumor logit `[word_count]` when each word `ids[row, start:end]` is deleted.

    What remains is an unchanged prefix, two rescored pieces and an unchanged suffix. Each "best" value below
    is the highest score of a set of spans, with shape `[word_count, task_count]`.
    """
    scores = classifier.score_features(classifier.first(ids, ids != PAD_ID))
    best_by_end = classifier.maximize_spans_by_end(scores)
    best_by_start = classifier.maximize_spans_by_end(scores.flip(2))  # in reverse order
    best_at_prefix_end, best_in_prefix = _gather_best_spans(classifier, best_by_end, rows, starts)
    suffix_lengths = ids.shape[1] - ends
    best_at_suffix_start, best_in_suffix = _gather_best_spans(classifier, best_by_start, rows, suffix_lengths)

    context_ids = gather_deletion_contexts(ids, rows, starts, ends, CONTEXT_LENGTH)
    features = cast(LookupConvolution, classifier.first).convolve_valid(context_ids)
    left_scores, right_scores = classifier.score_features(features).unbind(2)
    best_at_left = (best_at_prefix_end + left_scores).relu()
    best_through_right = best_at_left + right_scores + best_at_suffix_start
    best_scores = best_in_prefix.maximum(best_in_suffix).maximum(best_at_left).maximum(best_through_right)
    original_logits = (best_by_end.amax(2) + classifier.log_priors).logsumexp(1)
    return original_logits[rows] - (best_scores + classifier.log_priors).logsumexp(1)


def _gather_best_spans(
    classifier: SpanClassifier, best_by_end: Tensor, rows: Tensor, boundaries: Tensor
) -> tuple[Tensor, ...]:
    """Return the best scores of the spans that end at position `boundary - 2`, and at or before it."""
    both_maxima = torch.cat([best_by_end, classifier.compute_running_maxima(best_by_end)], 1)
    table = F.pad(both_maxima, (CONTEXT_LENGTH, 0)).transpose(1, 2)
    task_count = int(best_by_end.shape[1])  # `int` makes it a constant when traced
    return torch.split(table.flatten(0, 1)[rows * table.shape[1] + boundaries], [task_count, task_count], 1)
