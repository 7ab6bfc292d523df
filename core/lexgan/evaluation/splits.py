"""The protocols that split labelled posts into training and test sets."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from lexgan.array_types import Int64Array
from lexgan.datasets import Example
from lexgan.errors import LexganError
from lexgan.text.tokenizer import split_text

SplitProtocol = Literal["random", "grouped", "event"]

FOLD_COUNT = 10
MIN_NEAR_DUPLICATE_COSINE = 0.6
SIMILARITY_BATCH_SIZE = 256


class Fold(NamedTuple):
    name: str
    train_indices: Int64Array
    test_indices: Int64Array


def create_folds(
    protocol: SplitProtocol, examples: Sequence[Example], labels: Sequence[int], seed: int
) -> list[Fold]:
    """Split `examples` by `protocol`.

    "event" gives one leave-one-event-out fold per event. "random" gives one of `FOLD_COUNT` stratified folds,
    selected by `seed`. "grouped" does the same, and never splits a group of near-duplicates.

    Raises:
        LexganError: There are too few examples or, for "event", missing or too few events.
    """
    if protocol == "event":
        return _create_event_folds(examples)
    if protocol == "grouped":
        group_ids = group_near_duplicates([example.text for example in examples])
        splits = StratifiedGroupKFold(FOLD_COUNT, shuffle=True, random_state=0).split(
            labels, labels, group_ids
        )
    else:
        splits = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0).split(labels, labels)
    fold_index = seed % FOLD_COUNT
    try:
        train_indices, test_indices = list(splits)[fold_index]
    except ValueError as error:
        raise LexganError(f"too few examples to split in {FOLD_COUNT}: {error}") from error
    return [Fold(f"tenth {fold_index}", train_indices, test_indices)]


def group_near_duplicates(texts: Sequence[str]) -> Int64Array:
    """Return each text's group id: its connected component in the graph of near-duplicates by TF-IDF."""
    vectors = TfidfVectorizer(analyzer=lambda text: split_text(text, "word")).fit_transform(texts)
    text_count = len(texts)
    group_ids = np.arange(text_count)
    # The cosines are batched, because all the pairs among a story's reposts would not fit in memory.
    for start_index in range(0, text_count, SIMILARITY_BATCH_SIZE):
        cosines = vectors[start_index : start_index + SIMILARITY_BATCH_SIZE] @ vectors.T
        batch_indices, neighbor_indices = (cosines >= MIN_NEAR_DUPLICATE_COSINE).nonzero()
        edges = (group_ids[start_index + batch_indices], group_ids[neighbor_indices])
        adjacency = coo_array((np.ones(len(batch_indices)), edges), (text_count, text_count))
        _, component_ids = connected_components(adjacency, directed=False)
        group_ids = component_ids[group_ids]
    return group_ids


def _create_event_folds(examples: Sequence[Example]) -> list[Fold]:
    events = np.array([example.event or "" for example in examples])
    unnamed_count = int((events == "").sum())
    event_names = np.unique(events[events != ""])
    if unnamed_count or len(event_names) < 2:
        raise LexganError(
            "protocol 'event' requires an event column with a value in every row and at least 2 events: "
            f"found {len(event_names)} events, and {unnamed_count} examples without one"
        )
    return [
        Fold(str(event), np.flatnonzero(events != event), np.flatnonzero(events == event))
        for event in event_names
    ]
