from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from lexgan.datasets import Example
from lexgan.evaluation.predictions import Predictions
from lexgan.training import cross_validation
from lexgan.training.cross_validation import FoldResult, cross_validate, summarize_folds
from lexgan.training.recipes import DEFAULT_RECIPE


def create_fold_result(name, true_labels, predicted_labels):
    probabilities = np.eye(2)[predicted_labels]
    predictions = Predictions(("a", "b"), np.array(true_labels), np.array(predicted_labels), probabilities)
    return FoldResult(name, predictions, None)


def test_summary_has_size_weighted_averages_and_pooled_macro_f1():
    correct_fold = create_fold_result("correct", [0, 1, 0, 1, 0, 1], [0, 1, 0, 1, 0, 1])
    incorrect_fold = create_fold_result("incorrect", [1, 1], [0, 0])
    summary = summarize_folds([correct_fold, incorrect_fold])
    assert summary["macro_f1"] == 0.75
    assert summary["auroc"] == 1
    assert summary["pooled_macro_f1"] == pytest.approx(0.75)


def test_held_out_event_and_everyday_posts_are_excluded_from_training(
    training_data, word_vectors, trained_model, monkeypatch
):
    data_by_fold = []

    def prepare_stub_job(recipe, fold_data, word_vectors, seed):
        data_by_fold.append(fold_data)
        return SimpleNamespace(train_in_process=lambda: trained_model)

    monkeypatch.setattr(cross_validation, "prepare_job", prepare_stub_job)
    everyday = [Example(f"w{index}") for index in range(20)]
    reposts = [Example(f"RT @a: {example.text}") for example in training_data.labelled[:2]]
    full_data = replace(training_data, unlabelled=[*training_data.labelled, *reposts], everyday=everyday)

    results = list(cross_validate(DEFAULT_RECIPE, full_data, word_vectors, "event", seed=0))

    assert [result.name for result in results] == ["e0", "e1"]
    for result, fold_data in zip(results, data_by_fold, strict=True):
        assert result.name not in {example.event for example in (*fold_data.labelled, *fold_data.unlabelled)}
        assert sum(repost in fold_data.unlabelled for repost in reposts) == 1
        assert len(fold_data.everyday) == 18
        assert len(result.everyday.true_labels) == 2
