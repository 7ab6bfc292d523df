from dataclasses import replace

import pytest

from lexgan.datasets import Example
from lexgan.datasets.training_data import TrainingData
from lexgan.model.thresholds import Thresholds
from lexgan.retraining.candidate import calibrate_candidate, merge_feedback
from lexgan.retraining.feedback_dataset import FeedbackDataset


def test_merged_data_has_every_training_story_and_no_held_out_story(correct_reviews, news_texts):
    feedback = FeedbackDataset.from_reviews(correct_reviews, news_texts)
    reposts = [Example(f"RT {text}", "rumor") for text in news_texts]
    base_data = TrainingData.from_rumor_examples([*reposts, Example("hi", "non-rumor")])
    merged_data = merge_feedback(replace(base_data, everyday=reposts), feedback)
    merged_examples = (*merged_data.labelled, *merged_data.everyday, *merged_data.unlabelled)
    merged_texts = {example.text.removeprefix("RT ") for example in merged_examples}
    assert merged_texts >= {story.text for story in feedback.train_examples}
    assert merged_texts.isdisjoint(story.text for story in feedback.held_out_examples)


def test_candidate_expects_the_flagged_rate_of_recent_traffic(live_model, traffic_texts):
    feedback = FeedbackDataset.from_reviews([], traffic_texts)
    thresholds = calibrate_candidate(live_model, live_model, feedback).thresholds
    assert thresholds.expected_flagged_rate == pytest.approx(20 / 220, abs=1e-4)


def test_candidate_is_calibrated_to_the_review_share_of_the_live_model(live_model, traffic_texts):
    feedback = FeedbackDataset.from_reviews([], traffic_texts)
    calibrated_live_model = replace(live_model, thresholds=Thresholds(0.9, 0.5, review_share=0.05))
    thresholds = calibrate_candidate(live_model, calibrated_live_model, feedback).thresholds
    assert thresholds.review_share == 0.05
    assert 0.03 < thresholds.expected_flagged_rate <= 0.05
