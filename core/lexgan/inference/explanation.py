"""Word-level explanations of flagged posts."""

from collections.abc import Sequence
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from lexgan.array_types import BoolArray, Float64Array, Int64Array
from lexgan.inference.rounding import round_scores
from lexgan.inference.verdict import Token
from lexgan.inference.word_selection import select_words
from lexgan.model.artifact import Model
from lexgan.model.inference_session import InferenceSession
from lexgan.text.ragged_array import RaggedArray, WordRanges
from lexgan.text.tokenizer import WordSpans


class FlaggedPosts(NamedTuple):
    """The posts to explain. Each field has one element or row per post, and no window is empty."""

    texts: Sequence[str]
    windows: RaggedArray  # The piece ids of the window with the highest rumor logit.
    window_offsets: Int64Array  # The index of the window's first piece within its post.


def explain_posts(
    model: Model, session: InferenceSession, posts: FlaggedPosts
) -> tuple[list[tuple[Token, ...]], BoolArray]:
    """Return each post's top words in descending order of evidence, and a mask of posts with a near tie."""
    word_spans = model.tokenizer.find_word_spans(posts.texts)
    word_indices, piece_ranges = _find_candidate_words(word_spans, posts)
    logit_drops, suspicion = session.explain_words(posts.windows, piece_ranges)
    evidence = round_scores(logit_drops + _compute_memory_logit_drops(model, word_spans, word_indices))
    suspicion = round_scores(suspicion)

    # Post `i` has the candidates `candidate_offsets[i]:candidate_offsets[i + 1]`, and its tokens likewise.
    post_boundaries = np.arange(len(posts.texts) + 1)
    candidate_offsets = piece_ranges.row_indices.searchsorted(post_boundaries)
    selected_indices, has_tie = select_words(evidence, suspicion, candidate_offsets)
    token_texts, starts, ends = word_spans.get_words(word_indices[selected_indices])
    token_scores = (evidence[selected_indices].tolist(), suspicion[selected_indices].tolist())
    token_fields = zip(token_texts, starts, ends, *token_scores, strict=True)
    tokens = tuple(starmap(Token, token_fields))
    token_offsets = piece_ranges.row_indices[selected_indices].searchsorted(post_boundaries)
    return [tokens[start:end] for start, end in pairwise(token_offsets.tolist())], has_tie


def _find_candidate_words(word_spans: WordSpans, posts: FlaggedPosts) -> tuple[Int64Array, WordRanges]:
    """Return the indices in `word_spans` of the words that may be reported, and their pieces in the window.

    These are the content words that overlap their post's window, or every word of a window that has none.
    """
    post_indices = word_spans.text_indices
    starts_in_post = word_spans.compute_text_offsets(word_spans.piece_ids)
    starts_in_window = starts_in_post - posts.window_offsets[post_indices]
    starts = np.maximum(starts_in_window, 0)
    ends = np.minimum(starts_in_window + word_spans.piece_ids.lengths, posts.windows.lengths[post_indices])
    is_in_window = starts < ends
    lacks_content = np.bincount(post_indices, is_in_window & word_spans.is_content) == 0
    (word_indices,) = (is_in_window & (word_spans.is_content | lacks_content[post_indices])).nonzero()
    return word_indices, WordRanges(post_indices[word_indices], starts[word_indices], ends[word_indices])


def _compute_memory_logit_drops(
    model: Model, word_spans: WordSpans, word_indices: Int64Array
) -> Float64Array | float:
    """Return the decrease in the story memory's logit shift when each of `word_indices` is deleted."""
    if not model.memory:
        return 0.0
    word_hashes = model.tokenizer.hash_words(word_spans.piece_ids)
    post_lengths = np.add.reduceat(word_hashes.lengths, word_spans.first_word_indices)
    starts = word_spans.compute_text_offsets(word_hashes)[word_indices]
    ends = starts + word_hashes.lengths[word_indices]
    deletions = WordRanges(word_spans.text_indices[word_indices], starts, ends)
    post_hashes = RaggedArray.from_lengths(word_hashes.values, post_lengths)
    return model.memory.compute_shift_drops(post_hashes, deletions)
