"""The scoring path: from a batch of texts to rumor scores, anomaly scores and explanations."""

from collections.abc import Sequence
from itertools import batched, compress, starmap
from typing import NamedTuple

import numpy as np

from lexgan.array_types import Float64Array
from lexgan.errors import ModelError
from lexgan.inference.explanation import FlaggedPosts, explain_posts
from lexgan.inference.logits import compute_sigmoid
from lexgan.inference.rounding import TIE_TOLERANCE, are_close, round_scores
from lexgan.inference.verdict import Score, Token
from lexgan.inference.window_aggregation import average_windows, find_max_windows
from lexgan.model.artifact import Model
from lexgan.model.inference_session import InferenceSession
from lexgan.model.thresholds import Thresholds
from lexgan.text.ragged_array import RaggedArray

SCORING_BATCH_SIZE = 4096


class _Predictions(NamedTuple):
    """The model's outputs for a batch. Each array has one element or row per post."""

    rumor_scores: Float64Array
    anomaly_scores: Float64Array
    top_windows: RaggedArray  # The window with the highest rumor logit.
    window_tie_indices: list[int]  # The posts in which another window's logit is close to that one's.


def validate_post_model(model: Model) -> None:
    """Raise ModelError if `model` classifies gene sequences instead of posts."""
    if not model.config.has_gate:
        raise ModelError("this model classifies gene sequences, not posts: use `lexgan genes`")


def score_texts(model: Model, session: InferenceSession, texts: Sequence[str]) -> list[Score]:
    """Return the score of each of `texts`, with an explanation if the model's thresholds flag it.

    A text with a near tie in any comparison is rescored alone (see `rounding`).
    """
    scores: list[Score] = []
    for batch_texts in batched(texts, SCORING_BATCH_SIZE, strict=False):
        batch_scores, tie_indices = _score_batch(model, session, batch_texts)
        if len(batch_texts) > 1:
            for index in tie_indices:
                [batch_scores[index]], _ = _score_batch(model, session, [batch_texts[index]])
        scores += batch_scores
    return scores


def compute_raw_scores(model: Model, texts: Sequence[str]) -> tuple[Float64Array, Float64Array]:
    """Return the rumor scores and the anomaly scores of `texts`, computed on the CPU.

    The model's thresholds are not used, so nothing is explained or rescored.

    Raises:
        ModelError: `model` classifies gene sequences.
    """
    validate_post_model(model)
    session = InferenceSession(model.exported_networks, "cpu")
    rumor_scores, anomaly_scores = np.empty((2, len(texts)))
    for start in range(0, len(texts), SCORING_BATCH_SIZE):
        batch_slice = slice(start, start + SCORING_BATCH_SIZE)
        predictions = _predict_batch(model, session, model.tokenizer.encode(texts[batch_slice]))
        rumor_scores[batch_slice] = predictions.rumor_scores
        anomaly_scores[batch_slice] = predictions.anomaly_scores
    return rumor_scores, anomaly_scores


def _score_batch(
    model: Model, session: InferenceSession, texts: Sequence[str]
) -> tuple[list[Score], set[int]]:
    """Return the scores of `texts`, and the indices of those that depend on a near tie."""
    piece_ids, story_keys = model.tokenizer.encode_with_story_keys(texts)
    predictions = _predict_batch(model, session, piece_ids)
    rumor_scores = predictions.rumor_scores.tolist()
    anomaly_scores = predictions.anomaly_scores.tolist()
    flagged_indices, tie_indices = _apply_thresholds(model.thresholds, rumor_scores, anomaly_scores)

    explanations: list[tuple[Token, ...]] = [()] * len(texts)
    explained_indices = [index for index in flagged_indices if piece_ids.lengths[index]]
    if explained_indices:
        row_indices = np.array(explained_indices)
        windows = predictions.top_windows[row_indices]
        window_offsets = windows.starts - piece_ids.starts[row_indices]
        flagged_posts = FlaggedPosts([texts[index] for index in explained_indices], windows, window_offsets)
        flagged_explanations, has_word_tie = explain_posts(model, session, flagged_posts)
        tie_indices.update(compress(explained_indices, has_word_tie.tolist()))
        tie_indices.update(set(predictions.window_tie_indices).intersection(explained_indices))
        for index, explanation in zip(explained_indices, flagged_explanations, strict=True):
            explanations[index] = explanation
    score_fields = zip(rumor_scores, anomaly_scores, story_keys, explanations, strict=True)
    return list(starmap(Score, score_fields)), tie_indices


def _apply_thresholds(
    thresholds: Thresholds, rumor_scores: list[float], anomaly_scores: list[float]
) -> tuple[list[int], set[int]]:
    """Return the indices of the flagged posts, and those of the posts with a score close to a threshold.

    For a single post, this loop is many times faster than array operations.
    """
    flagged_indices = []
    tie_indices = set()
    min_rumor_score = thresholds.rumor - TIE_TOLERANCE
    min_anomaly_score = thresholds.anomaly - TIE_TOLERANCE
    for index, rumor_score in enumerate(rumor_scores):
        anomaly_score = anomaly_scores[index]
        if rumor_score < min_rumor_score and anomaly_score < min_anomaly_score:
            continue
        if thresholds.decide(rumor_score, anomaly_score) == "flagged":
            flagged_indices.append(index)
        if min(abs(rumor_score - thresholds.rumor), abs(anomaly_score - thresholds.anomaly)) < TIE_TOLERANCE:
            tie_indices.add(index)
    return flagged_indices, tie_indices


def _predict_batch(model: Model, session: InferenceSession, piece_ids: RaggedArray) -> _Predictions:
    """Run the networks and the story memory on one row of `piece_ids` per post.

    A long post is split into windows. Its rumor logit is their maximum, and its anomaly score is their mean.
    The story memory takes the whole post.
    """
    windows, post_indices = piece_ids.split_windows(model.config.max_length)
    rumor_logits, anomaly_scores = session.score_sequences(windows)

    window_tie_indices = []
    if len(windows) > len(piece_ids):
        rounded_logits = round_scores(rumor_logits)
        top_indices = find_max_windows(rounded_logits, post_indices)
        is_close_to_top = are_close(rounded_logits, rounded_logits[top_indices][post_indices])
        window_tie_indices = np.flatnonzero(np.bincount(post_indices, is_close_to_top) > 1).tolist()
        windows = windows[top_indices]
        rumor_logits = rumor_logits[top_indices]
        anomaly_scores = average_windows(anomaly_scores, post_indices)

    if model.memory:
        rumor_logits += model.memory.compute_logit_shifts(model.tokenizer.hash_words(piece_ids))
    rumor_scores = round_scores(compute_sigmoid(rumor_logits))
    return _Predictions(rumor_scores, round_scores(anomaly_scores), windows, window_tie_indices)
