"""Mapping of a dataset's labels to rumor and non-rumor."""

import re
from collections.abc import Sequence

from lexgan.datasets.examples import Example
from lexgan.errors import LexganError

_RUMOR_PATTERN = re.compile(r"rumou?rs?|fake|1(\.0+)?")
_NON_RUMOR_PATTERN = re.compile(r"(non|not|no)[ _-]?(a[ _-])?rumou?rs?|real|0(\.0+)?")
_MAX_LABELS_IN_ERROR = 8


def rumor_labels(examples: Sequence[Example], rumor_label: str | Sequence[str] | None = None) -> list[bool]:
    """Return whether each of `examples` is a rumor.

    `rumor_label` is the label or labels that mean rumor, and every other label means non-rumor. Without it,
    only the conventional labels are accepted. These exclude "true" and "false", because "true" may mean
    either that a post is a rumor or that its claim is correct.

    Raises:
        LexganError: An example has no label, the labels are ambiguous, or a `rumor_label` matches none.
    """
    _require_labels(examples)
    labels = [_normalize_label(example.label or "") for example in examples]
    distinct_labels = set(labels)
    if named_labels := [rumor_label] if isinstance(rumor_label, str) else rumor_label:
        positive_labels = {
            label for name in named_labels for label in _match_positive_labels(distinct_labels, name)
        }
    else:
        positive_labels = _infer_positive_labels(distinct_labels)
    return [label in positive_labels for label in labels]


def _require_labels(examples: Sequence[Example]) -> None:
    if unlabelled_examples := [example for example in examples if example.label is None]:
        raise LexganError(
            f"{len(unlabelled_examples):,} of {len(examples):,} examples have no label, the first with id "
            f"{unlabelled_examples[0].id!r}: add a column named label, with the values rumor and non-rumor, "
            "or with any other values and `rumor_label`"
        )


def _infer_positive_labels(distinct_labels: set[str]) -> set[str]:
    """Return the labels that conventionally mean rumor, provided that all the others mean non-rumor."""
    positive_labels = {label for label in distinct_labels if _RUMOR_PATTERN.fullmatch(label)}
    if not all(_NON_RUMOR_PATTERN.fullmatch(label) for label in distinct_labels - positive_labels):
        raise LexganError(
            f"it is unclear which of the labels {_format_labels(distinct_labels)} means rumor: "
            "name it with `rumor_label`"
        )
    return positive_labels


def _match_positive_labels(distinct_labels: set[str], rumor_label: str) -> set[str]:
    """Return the labels that are spelling variants of `rumor_label`."""
    canonical_label = _canonicalize_spelling(_normalize_label(rumor_label))
    positive_labels = {label for label in distinct_labels if _canonicalize_spelling(label) == canonical_label}
    if not positive_labels:
        raise LexganError(
            f"`rumor_label` {rumor_label!r} is none of the labels: {_format_labels(distinct_labels)}"
        )
    return positive_labels


def _normalize_label(label: str) -> str:
    return label.strip().casefold()


def _canonicalize_spelling(label: str) -> str:
    """Map "rumours" to "rumor" and "1.0" to "1", so that a variant does not count as a non-rumor."""
    label = re.sub(r"rumou?rs?$", "rumor", label)
    return re.sub(r"(?<=\d)\.0+$", "", label)


def _format_labels(labels: set[str]) -> str:
    formatted_labels = ", ".join(map(repr, sorted(labels)[:_MAX_LABELS_IN_ERROR]))
    return formatted_labels + (", ..." if len(labels) > _MAX_LABELS_IN_ERROR else "")
