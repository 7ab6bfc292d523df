"""D_classify's targets for each task, and the sample of rows that balances the corpora."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from lexgan.array_types import Float32Array, Float64Array, Int64Array
from lexgan.datasets.corpora import BREAKING_NEWS_TASK, RowGroup, compute_sampling_weights
from lexgan.datasets.training_data import TeacherOutputs

# The second axis of the task labels: a probability and the weight of its cross-entropy, then the teacher's
# logit and the weight of its squared error.
TARGET, TARGET_WEIGHT, TEACHER_LOGIT, TEACHER_WEIGHT = range(4)

# With more weight, the bulletins of any new event would be non-rumors too.
WEAK_NON_RUMOR_WEIGHT = 0.3
# With less weight, the subject of a misinformation corpus would be enough for a flag.
LABELLED_NON_RUMOR_WEIGHT = 3.0
TEACHER_LOGIT_WEIGHT = 0.02
PROBE_REGULARIZATION_STRENGTH = 2.0
PROBE_LOGIT_SCALE = 2.0  # the regularised probe is underconfident


def build_task_labels(
    texts: Sequence[str], groups: Sequence[RowGroup], tasks: Sequence[str], teacher: TeacherOutputs | None
) -> Float32Array:
    """Return the labels `[len(texts), 4, len(tasks)]` of `texts`, which belong to `groups`.

    A labelled post trains its own task, with the teacher's probability where there is one. Everyday posts
    and news are non-rumors of every task. The misinformation task also learns the teacher's logits.
    """
    task_labels = np.zeros((len(texts), 4, len(tasks)), np.float32)
    labels = np.array([group.label for group in groups], np.int64)
    teacher_indices = teacher.find_indices(texts) if teacher else np.full(len(texts), -1)
    is_scored = teacher_indices >= 0
    for task_index, task in enumerate(tasks):
        columns = task_labels[:, :, task_index].T
        is_own = np.array([group.task == task for group in groups], np.bool_)
        columns[TARGET] = labels * is_own
        columns[TARGET_WEIGHT] = [_get_target_weight(group, task) for group in groups]
        is_relabelled = is_own & is_scored
        if teacher and task == BREAKING_NEWS_TASK:
            embeddings = teacher.embeddings[teacher_indices[is_relabelled]].astype(np.float64)
            columns[TARGET, is_relabelled] = compute_probe_labels(embeddings, labels[is_relabelled])
        elif teacher:
            columns[TARGET, is_relabelled] = expit(teacher.logits[teacher_indices[is_relabelled]])
            columns[TEACHER_LOGIT, is_scored] = teacher.logits[teacher_indices[is_scored]]
            columns[TEACHER_WEIGHT, is_scored] = TEACHER_LOGIT_WEIGHT
    return task_labels


def sample_balanced_rows(
    task_labels: Float32Array, groups: Sequence[RowGroup], sample_size: int, rng: np.random.Generator
) -> Int64Array:
    """Return the indices of `sample_size` rows that have a loss weight, sampled with replacement by group."""
    row_indices = np.flatnonzero(task_labels[:, [TARGET_WEIGHT, TEACHER_WEIGHT]].any((1, 2)))
    weights = compute_sampling_weights([groups[index] for index in row_indices.tolist()])
    return rng.choice(row_indices, sample_size, p=weights)


def compute_probe_labels(embeddings: Float64Array, labels: Int64Array) -> Float64Array:
    """Fit a linear probe to `labels`, and return its rumor probability for each row, under a uniform prior.

    The probe has too little capacity to memorise an event's stories, so its probabilities measure how much a
    post is worded like a rumor, which transfers to new events.
    """
    if len(set(labels)) < 2:
        return labels.astype(np.float64)
    centred_embeddings = embeddings - embeddings.mean(0)
    features = centred_embeddings / (np.linalg.norm(centred_embeddings, axis=1).mean() or 1)
    probe = LogisticRegression(alpha=PROBE_REGULARIZATION_STRENGTH, class_weight="balanced")
    return np.asarray(expit(PROBE_LOGIT_SCALE * probe.fit(features, labels).decision_function(features)))


def _get_target_weight(group: RowGroup, task: str) -> float:
    is_breaking_news = task == BREAKING_NEWS_TASK
    if group.task == task:
        return 1 if is_breaking_news or group.label else LABELLED_NON_RUMOR_WEIGHT
    if group.task:
        return 0 if is_breaking_news or group.label else 1
    if group.name == "unlabelled":
        return 0
    return WEAK_NON_RUMOR_WEIGHT if is_breaking_news or group.name == "news" else 1
