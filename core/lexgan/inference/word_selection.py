"""The choice of the words that an explanation reports, and the near ties that could change it."""

import numpy as np

from lexgan.array_types import BoolArray, Float64Array, Int64Array
from lexgan.inference.rounding import TIE_TOLERANCE
from lexgan.jit import jit_compile

# An explanation has the top words by evidence and the top words by suspicion, each above its minimum.
MAX_EVIDENCE_WORDS = 5
MAX_SUSPICION_WORDS = 3
MIN_EVIDENCE = 0.01
MIN_SUSPICION = 0.5


def select_words(
    evidence: Float64Array, suspicion: Float64Array, post_offsets: Int64Array
) -> tuple[Int64Array, BoolArray]:
    """Return the indices of the words to report, and a mask of the posts where they depend on a near tie.

    Post `i` has the words `post_offsets[i]:post_offsets[i + 1]`, at most one window of them. The indices are
    ordered by post, then by descending evidence.
    """
    return _select_words(evidence, suspicion, post_offsets, TIE_TOLERANCE)


@jit_compile
def _select_words(
    evidence: Float64Array, suspicion: Float64Array, post_offsets: Int64Array, tolerance: float
) -> tuple[Int64Array, BoolArray]:
    selected_indices = np.empty(len(evidence), np.int64)
    selected_evidence = np.empty(len(evidence))
    ordered_indices = np.empty(len(evidence), np.int64)
    has_tie = np.zeros(len(post_offsets) - 1, np.bool_)
    selected_count = 0
    for post_index in range(len(has_tie)):
        start = post_offsets[post_index]
        end = post_offsets[post_index + 1]
        selection_start = selected_count
        for index in range(start, end):
            evidence_rank, is_tied = _rank_value(evidence, index, start, end, tolerance)
            # If the words are redundant, none reaches `MIN_EVIDENCE`. The highest is still reported.
            min_evidence = MIN_EVIDENCE if evidence_rank else -np.inf
            is_selected = False
            if evidence_rank < MAX_EVIDENCE_WORDS and evidence[index] > min_evidence - tolerance:
                is_selected = evidence[index] > min_evidence
                has_tie[post_index] |= is_tied or evidence[index] < min_evidence + tolerance
            if suspicion[index] > MIN_SUSPICION - tolerance:
                suspicion_rank, is_tied = _rank_value(suspicion, index, start, end, tolerance)
                if suspicion_rank < MAX_SUSPICION_WORDS:
                    is_selected |= suspicion[index] > MIN_SUSPICION
                    has_tie[post_index] |= is_tied or suspicion[index] < MIN_SUSPICION + tolerance
            if is_selected:
                selected_indices[selected_count] = index
                selected_evidence[selected_count] = evidence[index]
                selected_count += 1
        for index in range(selection_start, selected_count):
            rank, is_tied = _rank_value(selected_evidence, index, selection_start, selected_count, tolerance)
            ordered_indices[selection_start + rank] = selected_indices[index]
            has_tie[post_index] |= is_tied
    return ordered_indices[:selected_count], has_tie


@jit_compile
def _rank_value(values: Float64Array, index: int, start: int, end: int, tolerance: float) -> tuple[int, bool]:
    """Return the position of `values[index]` in a stable descending sort of `values[start:end]`.

    The second result is whether another of those values is within `tolerance` of it.
    """
    rank = 0
    close_count = 0
    for other_index in range(start, end):
        difference = values[other_index] - values[index]
        rank += (difference > 0) | ((difference == 0) & (other_index < index))
        close_count += abs(difference) < tolerance
    return rank, close_count > 1
