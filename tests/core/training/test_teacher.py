from dataclasses import replace

import numpy as np
import pytest
import torch

from lexgan.datasets import Example
from lexgan.datasets.training_data import TrainingData
from lexgan.errors import LexganError
from lexgan.training import teacher_cache
from lexgan.training.teacher import Teacher, TeacherInputs, run_teacher, select_teacher_inputs

HUB_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
CPU = torch.device("cpu")
TEXTS = ["garlic cures the virus", "lovely day, I am so happy", "the vaccine has a chip in it", "love you"]


@pytest.fixture
def claims_data():
    return TrainingData(
        ("non-rumor", "rumor"), [Example(text, corpus="claims") for text in TEXTS], [1, 0, 1, 0]
    )


@pytest.fixture
def teacher(skip_unavailable):
    try:
        return Teacher(HUB_MODEL, CPU)
    except LexganError as error:
        skip_unavailable(str(error))


def test_fine_tuning_separates_the_labels_and_a_score_does_not_depend_on_its_batch(teacher):
    teacher.fine_tune(TEXTS * 24, [1, 0, 1, 0] * 24)
    logits, embeddings = teacher.score_texts(TEXTS)
    single_logits, single_embeddings = teacher.score_texts(TEXTS[3:])
    assert min(logits[0], logits[2]) > max(logits[1], logits[3])
    assert logits[3] == pytest.approx(single_logits[0], abs=1e-4)
    assert embeddings[3] == pytest.approx(single_embeddings[0], abs=1e-4)


def test_breaking_news_and_unlabelled_posts_are_scored_but_never_fine_tuned_on(training_data, claims_data):
    data = replace(
        training_data,
        labelled=[*training_data.labelled, *claims_data.labelled],
        labels=[*training_data.labels, *claims_data.labels],
        unlabelled=[Example(f"reply {index}") for index in range(300)],
    )
    inputs = select_teacher_inputs(data)
    assert inputs.training_texts
    assert set(zip(inputs.training_texts, inputs.training_labels, strict=True)) <= set(
        zip(TEXTS, claims_data.labels, strict=True)
    )
    assert set(inputs.scored_texts) == {example.text for example in (*data.labelled, *data.unlabelled)}
    assert select_teacher_inputs(training_data).training_texts == []


@pytest.mark.usefixtures("teacher")
def test_cached_outputs_are_reused_only_for_the_same_data(claims_data, tmp_path, monkeypatch):
    first_outputs = teacher_cache.add_teacher_outputs(claims_data, HUB_MODEL, CPU, tmp_path).teacher_outputs
    monkeypatch.setattr(teacher_cache, "run_teacher", lambda *_: 1 / 0)
    cached_outputs = teacher_cache.add_teacher_outputs(claims_data, HUB_MODEL, CPU, tmp_path).teacher_outputs
    np.testing.assert_array_equal(cached_outputs.logits, first_outputs.logits)
    with pytest.raises(ZeroDivisionError):
        teacher_cache.add_teacher_outputs(replace(claims_data, labels=[0, 1, 0, 1]), HUB_MODEL, CPU, tmp_path)


def test_directory_without_a_teacher_raises_lexgan_error(tmp_path):
    with pytest.raises(LexganError, match="the teacher"):
        run_teacher(str(tmp_path), TeacherInputs([], [], ["text"]), CPU)
