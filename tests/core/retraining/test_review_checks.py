"""The review checks over several generations, with stub models that memorise their training labels."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from lexgan.model.thresholds import Thresholds
from lexgan.retraining import promotion_checks
from lexgan.retraining.feedback_dataset import FeedbackDataset, LabelledStory
from lexgan.text.story_key import compute_story_key

STORY_COUNT = 500


def create_reviews(event, reviewer, relabel=None):
    """Return reviews of stories whose true label is the last word of their text."""
    labels = [index % 2 == 0 for index in range(STORY_COUNT)]
    texts = [f"{event} story {index} {is_rumor}" for index, is_rumor in enumerate(labels)]
    reviewer_labels = relabel(labels) if relabel else labels
    return [LabelledStory(text, label, reviewer) for text, label in zip(texts, reviewer_labels, strict=True)]


def shuffle_labels(labels):
    return Random(0).sample(labels, len(labels))


@pytest.fixture(params=[2, 3], ids=["second generation", "third generation"])
def earlier_reviews(request):
    return [review for index in range(1, request.param) for review in create_reviews(f"event{index}", "ann")]


@pytest.fixture
def run_checks(live_model, monkeypatch):
    """A function that trains a live model and a candidate, and returns the failed checks of the reviews."""
    live = replace(live_model, thresholds=Thresholds(0.5, 0.5), memory=None)
    candidate = replace(live)

    def run_checks(earlier_reviews, new_reviews, learned_events=()):
        live_feedback = FeedbackDataset.from_reviews(earlier_reviews, [])
        feedback = FeedbackDataset.from_reviews(earlier_reviews + new_reviews, ["traffic False"])

        def compute_scores(model, texts):
            stories = (live_feedback if model is live else feedback).train_examples
            learned_scores = {story.text: float(story.is_rumor) for story in stories}
            scores = []
            for text in texts:
                noise = 0.1 if text.startswith(learned_events) else 0.4
                score = (0.65 if text.endswith("True") else 0.35) + Random(text).uniform(-noise, noise)
                scores.append(learned_scores.get(text, score))
            return np.array(scores), np.zeros(len(texts))

        monkeypatch.setattr(promotion_checks, "compute_raw_scores", compute_scores)
        new_story_keys = {compute_story_key(review.text) for review in new_reviews}
        labels, reviewers, *_ = promotion_checks.check_candidate(live, candidate, feedback, new_story_keys)
        return {result.name: result.finding for result in (labels, reviewers) if not result.passed}

    return run_checks


def test_new_shuffled_labels_fail_despite_earlier_correct_ones(run_checks, earlier_reviews):
    assert "labels" in run_checks(earlier_reviews, create_reviews("latest", "ann", shuffle_labels))


def test_shuffled_labels_fail_even_if_the_live_model_was_trained_on_them(run_checks):
    assert "labels" in run_checks(create_reviews("event1", "ann", shuffle_labels), [])


@pytest.mark.parametrize("new_review_count", [0, 6, STORY_COUNT])
def test_correct_labels_of_a_new_reviewer_pass(run_checks, earlier_reviews, new_review_count):
    assert run_checks(earlier_reviews, create_reviews("latest", "bo")[:new_review_count]) == {}


def test_reviewer_of_events_on_which_the_live_model_is_precise_is_not_an_outlier(run_checks, earlier_reviews):
    assert run_checks(earlier_reviews, create_reviews("latest", "bo"), learned_events=("event",)) == {}


@pytest.mark.parametrize("constant_label", [False, True])
def test_reviewer_who_gives_one_label_is_named(run_checks, earlier_reviews, constant_label):
    constant_reviews = create_reviews("other", "zed", lambda labels: [constant_label] * len(labels))
    findings = run_checks(earlier_reviews, create_reviews("latest", "ann") + constant_reviews)
    assert findings["reviewers"].startswith("zed ")


def test_only_new_reviewer_is_compared_with_earlier_reviewers(run_checks, earlier_reviews):
    dismissals = create_reviews("latest", "zed", lambda labels: [False] * len(labels))
    assert run_checks(earlier_reviews, dismissals)["reviewers"].startswith("zed ")
