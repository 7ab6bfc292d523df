"""The checks that a candidate must pass. Each detects one kind of bad feedback."""

from collections.abc import Iterator, Sequence, Set
from itertools import compress
from typing import NamedTuple

import numpy as np

from lexgan.array_types import BoolArray, Float64Array
from lexgan.evaluation.metrics import compute_macro_f1
from lexgan.inference.calibration import get_min_sample_size
from lexgan.inference.scoring import compute_raw_scores
from lexgan.model.artifact import Model
from lexgan.retraining.check_result import CheckResult
from lexgan.retraining.feedback_dataset import FeedbackDataset, LabelledStory
from lexgan.retraining.memorized_texts import MemorizedTexts
from lexgan.retraining.review_checks import ScoredReview, check_labels, check_reviewers
from lexgan.text.story_key import compute_story_key

MIN_TRAIN_STORIES_PER_LABEL = 10
MIN_HELD_OUT_STORIES_PER_LABEL = 2
MIN_TRAFFIC_STORIES = 200
MIN_STORIES_WITHOUT_REVIEWER = 10  # held-out stories that must remain for macro-F1 without one reviewer

# A decision rate on traffic may rise to `rate * MAX_RATE_FACTOR + RATE_MARGIN`.
MAX_RATE_FACTOR = 2
RATE_MARGIN = 0.005


class _ModelOutputs(NamedTuple):
    rumor_scores: Float64Array
    flagged: BoolArray
    anomalous: BoolArray


def check_data_sufficiency(feedback: FeedbackDataset, live_model: Model) -> list[CheckResult]:
    """Check that `feedback` has enough stories to train, evaluate and calibrate a candidate."""
    held_out_stories = _remove_memorized(feedback.held_out_examples, MemorizedTexts(live_model))
    return [
        _check_label_counts("stories to learn from", feedback.train_examples, MIN_TRAIN_STORIES_PER_LABEL),
        _check_label_counts("held-out stories", held_out_stories, MIN_HELD_OUT_STORIES_PER_LABEL),
        _check_traffic_count(len(feedback.unlabelled_texts), live_model.thresholds.review_share),
    ]


def check_candidate(
    live_model: Model, candidate: Model, feedback: FeedbackDataset, new_story_keys: Set[str] = frozenset()
) -> list[CheckResult]:
    """Check the quality of the reviews, and compare `candidate` with `live_model`. Neither uses lessons.

    No model is scored on a story that it may have been trained on. `new_story_keys` are the stories that
    were first reviewed after `live_model` was trained. Of the others, only the held-out ones are used.
    """
    live_memory = MemorizedTexts(live_model)
    held_out_stories = _remove_memorized(feedback.held_out_examples, live_memory)
    held_out_stories = _remove_memorized(held_out_stories, MemorizedTexts(candidate))
    held_out_texts = [story.text for story in held_out_stories]
    live_held_out = _compute_outputs(live_model, held_out_texts)
    candidate_held_out = _compute_outputs(candidate, held_out_texts)

    new_stories = [
        story for story in feedback.train_examples if compute_story_key(story.text) in new_story_keys
    ]
    new_stories = _remove_memorized(new_stories, live_memory)
    live_new = _compute_outputs(live_model, [story.text for story in new_stories])
    reviews = [
        *_attach_scores(held_out_stories, new_story_keys, live_held_out, candidate_held_out),
        *_attach_scores(new_stories, new_story_keys, live_new, None),
    ]

    live_traffic = _compute_outputs(live_model, feedback.unlabelled_texts)
    candidate_traffic = _compute_outputs(candidate, feedback.unlabelled_texts)
    return [
        check_labels(reviews),
        check_reviewers(reviews),
        *_check_macro_f1(held_out_stories, live_held_out.flagged, candidate_held_out.flagged),
        _check_flagged_rate(float(live_traffic.flagged.mean()), float(candidate_traffic.flagged.mean())),
        _check_anomalous_rate(
            float(live_traffic.anomalous.mean()), float(candidate_traffic.anomalous.mean())
        ),
    ]


def _check_label_counts(check_name: str, stories: Sequence[LabelledStory], min_count: int) -> CheckResult:
    rumor_count = sum(story.is_rumor for story in stories)
    non_rumor_count = len(stories) - rumor_count
    finding = f"{rumor_count:,} rumors and {non_rumor_count:,} non-rumors, and {min_count} of each are needed"
    return CheckResult(check_name, bool(min(rumor_count, non_rumor_count) >= min_count), finding)


def _check_traffic_count(story_count: int, review_share: float | None) -> CheckResult:
    calibration_count = get_min_sample_size(review_share) if review_share else 0
    min_count = max(MIN_TRAFFIC_STORIES, calibration_count)
    finding = f"{story_count:,} stories, and {min_count:,} are needed"
    return CheckResult("traffic", story_count >= min_count, finding)


def _compute_outputs(model: Model, texts: Sequence[str]) -> _ModelOutputs:
    rumor_scores, anomaly_scores = compute_raw_scores(model, texts)
    decisions = model.thresholds.decide_batch(rumor_scores, anomaly_scores)
    return _ModelOutputs(rumor_scores, decisions.flagged, decisions.anomalous)


def _remove_memorized(stories: Sequence[LabelledStory], memory: MemorizedTexts) -> list[LabelledStory]:
    return list(compress(stories, ~memory.match_texts([story.text for story in stories])))


def _attach_scores(
    stories: Sequence[LabelledStory],
    new_story_keys: Set[str],
    live_outputs: _ModelOutputs,
    candidate_outputs: _ModelOutputs | None,
) -> Iterator[ScoredReview]:
    for index, story in enumerate(stories):
        yield ScoredReview(
            story.reviewer,
            story.is_rumor,
            is_new=compute_story_key(story.text) in new_story_keys,
            is_flagged=live_outputs.flagged[index],
            live_score=live_outputs.rumor_scores[index],
            candidate_score=candidate_outputs.rumor_scores[index] if candidate_outputs else None,
        )


def _check_macro_f1(
    stories: Sequence[LabelledStory], live_flagged: BoolArray, candidate_flagged: BoolArray
) -> Iterator[CheckResult]:
    """Require that macro-F1 doesn't fall on `stories`, nor with any one reviewer's stories excluded.

    Otherwise one reviewer could supply both the labels that train a candidate and those that approve it.
    """
    if not stories:
        yield CheckResult("macro-F1", False, "every held-out story is in a model's training data")
        return
    true_labels = np.array([story.is_rumor for story in stories])
    reviewers = np.array([story.reviewer for story in stories])
    masks_by_check_name = {"macro-F1": np.ones(len(stories), np.bool_)}
    for reviewer in sorted(set(reviewers.tolist())):
        other_reviewers_mask = reviewers != reviewer
        if other_reviewers_mask.sum() >= MIN_STORIES_WITHOUT_REVIEWER:
            masks_by_check_name[f"macro-F1 without {reviewer}"] = other_reviewers_mask
    for check_name, mask in masks_by_check_name.items():
        live_f1 = compute_macro_f1(true_labels[mask], live_flagged[mask])
        candidate_f1 = compute_macro_f1(true_labels[mask], candidate_flagged[mask])
        finding = f"{live_f1:.3f} to {candidate_f1:.3f} on {mask.sum():,} held-out stories"
        yield CheckResult(check_name, candidate_f1 >= live_f1, finding)


def _check_flagged_rate(live_rate: float, candidate_rate: float) -> CheckResult:
    """Bound the rate on both sides, because a candidate that flags far less hides posts from moderators."""
    min_rate = (live_rate - RATE_MARGIN) / MAX_RATE_FACTOR
    passed = min_rate <= candidate_rate <= _get_max_rate(live_rate)
    return CheckResult("flag share", passed, _format_rate_change(live_rate, candidate_rate))


def _check_anomalous_rate(live_rate: float, candidate_rate: float) -> CheckResult:
    """Bound the rate from above only, because a lower anomalous rate does no harm."""
    passed = candidate_rate <= _get_max_rate(live_rate)
    return CheckResult("anomaly share", passed, _format_rate_change(live_rate, candidate_rate))


def _get_max_rate(live_rate: float) -> float:
    return live_rate * MAX_RATE_FACTOR + RATE_MARGIN


def _format_rate_change(live_rate: float, candidate_rate: float) -> str:
    return f"{live_rate:.2%} to {candidate_rate:.2%} of recent stories"
