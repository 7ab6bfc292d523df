"""The `TrainingData` container, and the selection of a dataset's training and test rows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lexgan.array_types import Float32Array, Int64Array
from lexgan.datasets.corpora import RowGroup, group_labelled_examples
from lexgan.datasets.examples import Example
from lexgan.datasets.labels import rumor_labels
from lexgan.errors import LexganError
from lexgan.text.nucleotides import NUCLEOTIDES
from lexgan.text.tokenizer import split_text

RUMOR_CLASSES = ("non-rumor", "rumor")

_TEST_SPLIT_NAMES = ("test", "testing")
_MAX_SPLITS_IN_ERROR = 5


@dataclass(frozen=True)
class TeacherOutputs:
    """A teacher's misinformation `logits` `[len(texts)]` and `embeddings` `[len(texts), hidden_size]`."""

    texts: Sequence[str]
    logits: Float32Array
    embeddings: Float32Array

    def find_indices(self, texts: Iterable[str]) -> Int64Array:
        """Return the row of each of `texts`, or -1 if the teacher did not score it."""
        indices_by_text = {text: index for index, text in enumerate(self.texts)}
        return np.array([indices_by_text.get(text, -1) for text in texts], np.int64)


@dataclass(frozen=True)
class TrainingData:
    """The examples that a model is trained or evaluated on.

    Attributes:
        classes: The class names.
        labelled: The examples with a known class.
        labels: For each of `labelled`, an index into `classes`.
        everyday: Ordinary posts, which are assumed to belong to the first class.
        news: Ordinary news, which is treated as `everyday` is, but does not set the rumor threshold.
        unlabelled: Normal examples for the anomaly gate and D_explain, which a teacher may label.
        anomalies: Anomalous posts. The `label` of each is its anomaly kind.
    """

    classes: tuple[str, ...]
    labelled: Sequence[Example]
    labels: Sequence[int]
    everyday: Sequence[Example] = ()
    unlabelled: Sequence[Example] = ()
    anomalies: Sequence[Example] = ()
    news: Sequence[Example] = ()
    teacher_outputs: TeacherOutputs | None = None

    @classmethod
    def from_rumor_examples(
        cls, examples: Sequence[Example], rumor_label: str | Sequence[str] | None = None
    ) -> Self:
        """Assign each of `examples` to one of `RUMOR_CLASSES`, as `rumor_labels` does."""
        labels = [int(is_rumor) for is_rumor in rumor_labels(examples, rumor_label)]
        return cls(RUMOR_CLASSES, examples, labels)

    @classmethod
    def from_class_examples(cls, examples: Sequence[Example], classes: Sequence[str] | None = None) -> Self:
        """Use each example's label as its class name. `classes` defaults to the sorted distinct labels.

        Raises:
            LexganError: An example's label is missing or is not in `classes`.
        """
        classes = classes or sorted({example.label for example in examples if example.label})
        for example in examples:
            if example.label not in classes:
                description = f"the label {example.label!r}" if example.label else "no label"
                raise LexganError(f"example {example.id} has {description}; the classes are {list(classes)}")
        return cls(tuple(classes), examples, [classes.index(example.label) for example in examples])

    def select_rows(self, row_indices: Iterable[int]) -> Self:
        """Return a copy whose labelled examples are those at `row_indices`. All other examples are kept."""
        row_indices = list(row_indices)
        return replace(
            self,
            labelled=[self.labelled[index] for index in row_indices],
            labels=[self.labels[index] for index in row_indices],
        )

    def list_grouped_texts(self) -> tuple[list[str], list[RowGroup]]:
        """Return the texts of `labelled`, `everyday`, `news` and `unlabelled`, and the group of each."""
        groups = group_labelled_examples(self.labelled, self.labels)
        texts = [example.text for example in self.labelled]
        other_sources = {"everyday": self.everyday, "news": self.news, "unlabelled": self.unlabelled}
        for source_name, examples in other_sources.items():
            groups += [RowGroup(source_name)] * len(examples)
            texts += [example.text for example in examples]
        return texts, groups

    def select_largest_events(self, event_count: int | None) -> Self:
        """Return a copy with the labelled examples of the `event_count` largest events, or of all if None.

        The five largest events of PHEME form the PHEME-5 benchmark.
        """
        event_sizes = Counter(example.event for example in self.labelled)
        selected_events = {event for event, _ in event_sizes.most_common(event_count)}
        return self.select_rows(
            index for index, example in enumerate(self.labelled) if example.event in selected_events
        )


def are_gene_sequences(examples: Sequence[Example]) -> bool:
    """Return whether most `examples` contain only nucleotide codes.

    A majority suffices, so that one invalid row does not make a gene dataset count as posts.
    """
    sequence_count = sum(NUCLEOTIDES.issuperset(split_text(example.text, "letter")) for example in examples)
    return 2 * sequence_count > len(examples)


def select_training_examples(examples: Sequence[Example]) -> list[Example]:
    """Return the `examples` that are not in the test split."""
    return [example for example in examples if not _is_test_example(example)]


def select_test_examples(examples: Sequence[Example]) -> list[Example]:
    """Return the `examples` in the test split, or all of them if none has a split.

    Raises:
        LexganError: The result would be empty.
    """
    split_names = sorted({example.split for example in examples if example.split})
    test_examples = list(filter(_is_test_example, examples)) if split_names else list(examples)
    if not test_examples:
        raise LexganError(
            f"the split column has {split_names[:_MAX_SPLITS_IN_ERROR]} and no 'test': "
            "mark the rows to score, or drop the column"
        )
    return test_examples


def _is_test_example(example: Example) -> bool:
    return (example.split or "").casefold() in _TEST_SPLIT_NAMES
