from dataclasses import replace

import numpy as np
import pytest

from lexgan.model.thresholds import Thresholds
from lexgan.retraining.feedback_dataset import FeedbackDataset, LabelledStory
from lexgan.retraining.promotion_checks import check_candidate, check_data_sufficiency


@pytest.fixture
def feedback(correct_reviews, traffic_texts):
    return FeedbackDataset.from_reviews(correct_reviews, traffic_texts)


@pytest.fixture
def dismissals(news_texts):
    """The reviews of a second reviewer, who dismisses every flag."""
    return [LabelledStory(text, False, "bo") for text in news_texts[60:280]]


@pytest.fixture
def never_flagging_candidate(live_model):
    return replace(live_model, thresholds=Thresholds(rumor=1, anomaly=0.5))


def get_failed_names(check_results):
    return {result.name for result in check_results if not result.passed}


def test_candidate_equal_to_the_live_model_passes_every_check(live_model, feedback):
    assert get_failed_names(check_data_sufficiency(feedback, live_model)) == set()
    assert get_failed_names(check_candidate(live_model, live_model, feedback)) == set()


def test_candidate_that_flags_nothing_fails(live_model, never_flagging_candidate, feedback):
    check_results = check_candidate(live_model, never_flagging_candidate, feedback)
    assert get_failed_names(check_results) == {"macro-F1", "flag share"}


def test_candidate_that_marks_everything_anomalous_fails(live_model, feedback):
    candidate = replace(live_model, thresholds=Thresholds(rumor=0.5, anomaly=0))
    assert "anomaly share" in get_failed_names(check_candidate(live_model, candidate, feedback))


def test_dismissals_alone_are_insufficient_to_train_a_candidate(live_model, dismissals, traffic_texts):
    feedback = FeedbackDataset.from_reviews(dismissals, traffic_texts)
    check_results = check_data_sufficiency(feedback, live_model)
    assert get_failed_names(check_results) == {"stories to learn from", "held-out stories"}


def test_reviewer_who_dismisses_every_flag_cannot_get_a_candidate_promoted(
    live_model, never_flagging_candidate, correct_reviews, dismissals, everyday_texts
):
    feedback = FeedbackDataset.from_reviews(correct_reviews + dismissals, everyday_texts[60:])
    check_results = check_candidate(
        live_model, never_flagging_candidate, feedback, feedback.reviewed_story_keys
    )
    # Whether `labels` fails too depends on how the starter ranks texts that differ only in a number.
    assert get_failed_names(check_results) - {"labels"} == {"reviewers", "macro-F1 without bo"}
    assert any(result.finding.startswith("bo confirms 0 of") for result in check_results)


def test_random_labels_fail_even_a_candidate_equal_to_the_live_model(
    live_model, correct_reviews, traffic_texts
):
    shuffled_labels = np.random.default_rng(0).permutation([review.is_rumor for review in correct_reviews])
    shuffled_reviews = [
        review._replace(is_rumor=label)
        for review, label in zip(correct_reviews, shuffled_labels.tolist(), strict=True)
    ]
    feedback = FeedbackDataset.from_reviews(shuffled_reviews, traffic_texts)
    assert get_failed_names(check_candidate(live_model, live_model, feedback)) == {"labels"}


def test_stories_in_the_story_memory_are_no_evidence(live_model, correct_reviews, feedback, memorize_texts):
    reposts = [f"RT @news: {review.text}!" for review in correct_reviews]
    model = memorize_texts(reposts, [review.is_rumor for review in correct_reviews])
    assert get_failed_names(check_data_sufficiency(feedback, model)) == {"held-out stories"}
    check_results = check_candidate(model, live_model, feedback, feedback.reviewed_story_keys)
    assert get_failed_names(check_results) >= {"labels", "macro-F1"}
