from dataclasses import replace

import pytest

from lexgan.datasets import Example
from lexgan.errors import LexganError
from lexgan.training.job import prepare_job
from lexgan.training.recipes import DEFAULT_RECIPE


@pytest.fixture
def prepare_default_job(word_vectors):
    return lambda training_data, seed=0: prepare_job(DEFAULT_RECIPE, training_data, word_vectors, seed)


def test_target_recall_applies_only_to_data_with_events(training_job, training_data, prepare_default_job):
    examples_without_events = [Example(example.text) for example in training_data.labelled]
    job_without_events = prepare_default_job(replace(training_data, labelled=examples_without_events))
    assert training_job.recipe.target_recall == 0.85
    assert job_without_events.recipe.target_recall is None


def test_rows_without_tokens_do_not_fill_the_validation_split(training_data, prepare_default_job):
    non_rumors = training_data.select_rows(
        index for index, label in enumerate(training_data.labels) if not label
    )
    rumors = [Example("w1 allegedly")] * 5 + [Example("\u200b")] * 40
    imbalanced_data = replace(
        non_rumors, labelled=[*non_rumors.labelled, *rumors], labels=[*non_rumors.labels, *[1] * len(rumors)]
    )
    assert prepare_default_job(imbalanced_data).untruncated_validation.labelled.labels.sum() == 1


def test_training_and_validation_splits_partition_the_examples(training_job, training_data):
    training_starts = set(training_job.training.labelled.sequences.starts)
    validation_starts = set(training_job.validation.labelled.sequences.starts)
    assert training_starts.isdisjoint(validation_starts)
    assert len(training_starts) + len(validation_starts) == len(training_data.labels)


def test_news_trains_as_everyday_text_but_does_not_set_the_threshold(training_data, prepare_default_job):
    job = prepare_default_job(
        replace(training_data, everyday=[Example("w1")] * 100, news=[Example("w2 w3")] * 100)
    )
    assert len(job.training.everyday) == 180
    assert set(job.untruncated_validation.everyday.sequences.lengths) == {1}


def test_job_digest_depends_on_the_seed_and_the_labels(training_job, training_data, prepare_default_job):
    relabelled_data = replace(training_data, labels=[1 - label for label in training_data.labels])
    digest = training_job.compute_digest()
    assert prepare_default_job(training_data).compute_digest() == digest
    assert prepare_default_job(training_data, seed=1).compute_digest() != digest
    assert prepare_default_job(relabelled_data).compute_digest() != digest


def test_error_names_the_class_that_has_too_few_examples(training_data, prepare_default_job):
    with pytest.raises(LexganError, match="'rumor' has 0"):
        prepare_default_job(replace(training_data, labels=[0] * len(training_data.labels)))
    examples_with_blank_rumors = [Example(" " if label else "w1 w2") for label in training_data.labels]
    with pytest.raises(LexganError, match="'rumor' has 0"):
        prepare_default_job(replace(training_data, labelled=examples_with_blank_rumors))
