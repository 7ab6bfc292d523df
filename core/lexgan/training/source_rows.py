"""All texts of a `TrainingData` as one table, with each row's source, label and split."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from math import ceil

import numpy as np

from lexgan.array_types import BoolArray, Int64Array
from lexgan.datasets import Example
from lexgan.datasets.corpora import RowGroup
from lexgan.datasets.training_data import TrainingData
from lexgan.errors import LexganError
from lexgan.text.tokenizer import TokenUnit, split_text
from lexgan.training.batching import NO_LABEL

MIN_EXAMPLES_PER_CLASS = 5
DEFAULT_ANOMALY_KIND = "anomaly"
LINK_PATTERN = re.compile("https?://")


class TextSource(IntEnum):
    """The field of `TrainingData` that a row comes from."""

    LABELLED = 0
    EVERYDAY = 1
    UNLABELLED = 2
    ANOMALIES = 3


@dataclass(frozen=True)
class SourceRows:
    """The rows of each source, in the order of `TextSource`, so labelled example `i` is row `i`.

    News is part of the everyday source. `groups` covers every row but the anomalies, which are last.
    An anomaly's label is the number of classes plus the index of its kind in `anomaly_kinds`.
    """

    texts: list[str]
    sources: Int64Array
    labels: Int64Array
    has_tokens: BoolArray
    is_validation: BoolArray
    anomaly_kinds: tuple[str, ...]
    groups: list[RowGroup]
    original_texts: list[str]  # of the rows in `groups`, without appended links

    def find_indices(self, source: TextSource, mask: BoolArray | bool = True) -> Int64Array:
        """Return the indices of the rows of `source` that have tokens and are true in `mask`."""
        return np.flatnonzero(mask & self.has_tokens & (self.sources == source))


def build_source_rows(
    training_data: TrainingData, unit: TokenUnit, validation_fraction: float, rng: np.random.Generator
) -> SourceRows:
    """Collect the texts of `training_data`, and assign `validation_fraction` of them to validation.

    Raises:
        LexganError: There are fewer than two classes, or a class has too few examples with tokens.
    """
    anomaly_kinds = tuple(sorted(set(map(_get_anomaly_kind, training_data.anomalies))))
    rows = _collect_rows(training_data, anomaly_kinds, rng)
    texts = [text for text, _, _ in rows]
    sources = np.array([source for _, source, _ in rows], np.int64)
    labels = np.array([label for _, _, label in rows], np.int64)
    has_tokens = np.array([any(split_text(text, unit)) for text in texts], bool)
    _validate_class_counts(training_data.classes, labels[has_tokens & (sources == TextSource.LABELLED)])
    # Rows without tokens are a stratum of their own, so that they can't fill a class's validation quota.
    strata = np.where(has_tokens, sources, len(TextSource))
    is_validation = _sample_validation_mask(strata, labels, validation_fraction, rng)
    original_texts, groups = training_data.list_grouped_texts()
    return SourceRows(
        texts, sources, labels, has_tokens, is_validation, anomaly_kinds, groups, original_texts
    )


def _get_anomaly_kind(example: Example) -> str:
    return example.label or DEFAULT_ANOMALY_KIND


def _collect_rows(
    training_data: TrainingData, anomaly_kinds: Sequence[str], rng: np.random.Generator
) -> list[tuple[str, TextSource, int]]:
    """Return the text, source and label of every example. Everyday text has the first class."""
    labelled_texts = [example.text for example in training_data.labelled]
    everyday_texts = [example.text for example in (*training_data.everyday, *training_data.news)]
    everyday_texts = _append_links(everyday_texts, labelled_texts, rng)
    rows = [
        (text, TextSource.LABELLED, label)
        for text, label in zip(labelled_texts, training_data.labels, strict=True)
    ]
    rows += [(text, TextSource.EVERYDAY, 0) for text in everyday_texts]
    rows += [(example.text, TextSource.UNLABELLED, NO_LABEL) for example in training_data.unlabelled]
    for example in training_data.anomalies:
        label = len(training_data.classes) + anomaly_kinds.index(_get_anomaly_kind(example))
        rows.append((example.text, TextSource.ANOMALIES, label))
    return rows


def _append_links(
    everyday_texts: Sequence[str], labelled_texts: Sequence[str], rng: np.random.Generator
) -> list[str]:
    """Append links to `everyday_texts` at their rate in `labelled_texts`, or a link would predict a rumor."""
    link_count = sum(bool(LINK_PATTERN.search(text)) for text in labelled_texts)
    link_rate = link_count / max(len(labelled_texts), 1)
    return [
        f"{text} http://" if rng.random() < link_rate and not LINK_PATTERN.search(text) else text
        for text in everyday_texts
    ]


def _sample_validation_mask(
    strata: Int64Array, labels: Int64Array, validation_fraction: float, rng: np.random.Generator
) -> BoolArray:
    """Select `validation_fraction` of each label of each stratum, leaving at least one row for training."""
    is_validation = np.zeros(len(labels), bool)
    for stratum, label in np.unique(np.c_[strata, labels], axis=0):
        row_indices = rng.permutation(np.flatnonzero((strata == stratum) & (labels == label)))
        validation_count = min(ceil(len(row_indices) * validation_fraction), len(row_indices) - 1)
        is_validation[row_indices[:validation_count]] = True
    return is_validation


def _validate_class_counts(classes: Sequence[str], labels: Int64Array) -> None:
    if len(classes) < 2:
        raise LexganError(f"training needs at least two classes, and the data has {list(classes)}")
    example_counts = np.bincount(labels, minlength=len(classes))
    for class_name, example_count in zip(classes, example_counts, strict=True):
        if example_count < MIN_EXAMPLES_PER_CLASS:
            raise LexganError(
                f"training needs {MIN_EXAMPLES_PER_CLASS} examples of each class, "
                f"and {class_name!r} has {example_count}"
            )
