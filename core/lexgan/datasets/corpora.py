"""The task of each labelled corpus, and the sampling weights that balance corpora and classes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lexgan.array_types import Float64Array
from lexgan.datasets.examples import Example

BREAKING_NEWS_TASK = "breaking news"
MISINFORMATION_TASK = "misinformation"
MIN_EVENT_POST_COUNT = 10

# The relative weight of each source of rows. All labelled corpora together have `LABELLED_WEIGHT`.
LABELLED_WEIGHT = 0.65
OTHER_GROUP_WEIGHTS = {"everyday": 0.25, "news": 0.1, "unlabelled": 0.05}
FULL_WEIGHT_ROW_COUNT = 200  # a smaller group's weight is reduced in proportion


class RowGroup(NamedTuple):
    """One class of one labelled corpus. Other rows have no `task`, and `name` is their source."""

    name: str | None
    task: str | None = None
    label: int = 0


def find_event_names(event_names: Sequence[str | None]) -> list[str]:
    """Return the events that have `MIN_EVENT_POST_COUNT` posts, provided that at least two do."""
    post_counts = Counter(filter(None, event_names))
    large_events = [name for name, count in post_counts.items() if count >= MIN_EVENT_POST_COUNT]
    return large_events if len(large_events) >= 2 else []


def group_labelled_examples(examples: Sequence[Example], labels: Sequence[int]) -> list[RowGroup]:
    """Return each example's group. A corpus with events is breaking news, and any other is misinformation."""
    events_by_corpus = defaultdict(list)
    for example in examples:
        events_by_corpus[example.corpus].append(example.event)
    tasks = {
        corpus: BREAKING_NEWS_TASK if find_event_names(events) else MISINFORMATION_TASK
        for corpus, events in events_by_corpus.items()
    }
    return [
        RowGroup(example.corpus, tasks[example.corpus], label)
        for example, label in zip(examples, labels, strict=True)
    ]


def compute_sampling_weights(row_groups: Sequence[RowGroup]) -> Float64Array:
    """Return each row's probability of being sampled.

    Each class of each corpus has the same weight within its task, unless it is very small. A task's weight
    grows with the square root of its number of groups, so that many corpora don't crowd out another task.
    """
    row_counts = Counter(row_groups)
    size_factors = {group: min(count / FULL_WEIGHT_ROW_COUNT, 1) for group, count in row_counts.items()}
    task_sizes: defaultdict[str, float] = defaultdict(float)
    for group, size_factor in size_factors.items():
        if group.task:
            task_sizes[group.task] += size_factor
    task_weight_sum = sum(np.sqrt(size) for size in task_sizes.values())

    def get_group_weight(group: RowGroup) -> float:
        if group.task:
            return float(LABELLED_WEIGHT / np.sqrt(task_sizes[group.task]) / task_weight_sum)
        return OTHER_GROUP_WEIGHTS[str(group.name)]

    row_weights = {
        group: get_group_weight(group) * size_factors[group] / count for group, count in row_counts.items()
    }
    weights = np.array([row_weights[group] for group in row_groups])
    return np.asarray(weights / weights.sum())
