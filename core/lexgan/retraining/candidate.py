"""A candidate's training data for full retraining, and its calibration on recent traffic."""

from dataclasses import replace

from lexgan.datasets import Example
from lexgan.datasets.training_data import TrainingData
from lexgan.inference.calibration import calibrate_thresholds, update_expected_rates
from lexgan.model.artifact import Model
from lexgan.retraining.feedback_dataset import FeedbackDataset
from lexgan.text.story_key import compute_story_key

FEEDBACK_EVENT = "feedback"


def merge_feedback(base_data: TrainingData, feedback: FeedbackDataset) -> TrainingData:
    """Return `base_data` with the training examples and the unlabelled training texts of `feedback`.

    Every reviewed story is first removed from `base_data`, so that the held-out ones stay unseen.
    The reviewed stories join its first corpus.
    """

    def is_unreviewed(example: Example) -> bool:
        return compute_story_key(example.text) not in feedback.reviewed_story_keys

    unreviewed_data = base_data.select_rows(
        index for index, example in enumerate(base_data.labelled) if is_unreviewed(example)
    )
    corpus = base_data.labelled[0].corpus
    feedback_examples = [
        Example(story.text, event=FEEDBACK_EVENT, corpus=corpus) for story in feedback.train_examples
    ]
    feedback_labels = [int(story.is_rumor) for story in feedback.train_examples]
    traffic_examples = [Example(text) for text in feedback.unlabelled_train_texts]
    return replace(
        unreviewed_data,
        labelled=[*unreviewed_data.labelled, *feedback_examples],
        labels=[*unreviewed_data.labels, *feedback_labels],
        everyday=list(filter(is_unreviewed, base_data.everyday)),
        news=list(filter(is_unreviewed, base_data.news)),
        unlabelled=[*filter(is_unreviewed, base_data.unlabelled), *traffic_examples],
    )


def calibrate_candidate(candidate: Model, live_model: Model, feedback: FeedbackDataset) -> Model:
    """Return `candidate` with the expected decision rates of recent traffic.

    If `live_model` has a review share, the thresholds are calibrated to that share too.
    """
    if review_share := live_model.thresholds.review_share:
        return calibrate_thresholds(candidate, feedback.recent_texts, review_share)
    return update_expected_rates(candidate, feedback.recent_texts)
