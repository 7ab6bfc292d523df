from dataclasses import replace

import numpy as np
import pytest

from lexgan.datasets.corpora import BREAKING_NEWS_TASK, MISINFORMATION_TASK, RowGroup
from lexgan.datasets.training_data import TeacherOutputs
from lexgan.networks.batching import predict_in_batches
from lexgan.training.job import prepare_job
from lexgan.training.recipes import DEFAULT_RECIPE
from lexgan.training.task_labels import (
    TARGET,
    TARGET_WEIGHT,
    TEACHER_LOGIT,
    TEACHER_WEIGHT,
    build_task_labels,
    sample_balanced_rows,
)

TASKS = (BREAKING_NEWS_TASK, MISINFORMATION_TASK)
GROUPS_BY_TEXT = {
    "bulletin": RowGroup("events", BREAKING_NEWS_TASK, 1),
    "false claim": RowGroup("claims", MISINFORMATION_TASK, 1),
    "chatter": RowGroup("everyday"),
    "reply": RowGroup("unlabelled"),
}
GROUPS = list(GROUPS_BY_TEXT.values())


def test_a_rumor_trains_only_its_own_task_and_an_unlabelled_post_is_never_sampled():
    labels = build_task_labels(list(GROUPS_BY_TEXT), GROUPS, TASKS, teacher=None)
    assert labels[:, TARGET].tolist() == [[1, 0], [0, 1], [0, 0], [0, 0]]
    assert (labels[:, TARGET_WEIGHT] > 0).tolist() == [[1, 0], [0, 1], [1, 1], [0, 0]]
    assert set(sample_balanced_rows(labels, GROUPS, 20_000, np.random.default_rng(0))) == {0, 1, 2}


def test_teacher_relabels_misinformation_and_supervises_unlabelled_posts():
    teacher = TeacherOutputs(["reply", "false claim"], np.array([2.0, 0.0]), np.zeros((2, 3)))
    labels = build_task_labels(list(GROUPS_BY_TEXT), GROUPS, TASKS, teacher)
    assert labels[1, TARGET, 1] == pytest.approx(0.5)
    assert labels[3, TEACHER_LOGIT, 1] == 2
    assert (labels[:, TEACHER_WEIGHT] > 0).tolist() == [[0, 0], [0, 1], [0, 0], [0, 1]]


def test_d_classify_learns_the_probes_labels_instead_of_the_hard_labels(training_data, word_vectors):
    texts = [example.text for example in training_data.labelled]
    # These embeddings don't distinguish the rumors that contain "allegedly" from non-rumors.
    embeddings = np.array([["reportedly" in text or "unconfirmed" in text] for text in texts], float)
    data = replace(training_data, teacher_outputs=TeacherOutputs(texts, np.zeros(len(texts)), embeddings))
    recipe = replace(DEFAULT_RECIPE, phases=DEFAULT_RECIPE.phases[:1])
    model = prepare_job(recipe, data, word_vectors, seed=0).train_in_process()
    piece_ids = model.tokenizer.encode(["w3 w4 reportedly w5", "w3 w4 allegedly w5"])
    reportedly_logit, allegedly_logit = predict_in_batches(
        model.networks.d_classify.compute_rumor_logit, piece_ids
    )
    assert allegedly_logit < 0 < reportedly_logit
