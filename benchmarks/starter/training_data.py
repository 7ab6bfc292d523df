"""The data, word vectors and teacher of `make starter`, and the folds that evaluate its recipe."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

import torch

from lexgan.datasets import Example, read_examples
from lexgan.datasets.training_data import TrainingData
from lexgan.evaluation.splits import SplitProtocol
from lexgan.training.cross_validation import FoldData, generate_fold_data
from lexgan.training.embeddings import WordVectors, load_word_vectors
from lexgan.training.teacher import select_teacher_inputs
from lexgan.training.teacher_cache import add_teacher_outputs

TEACHER_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
VECTORS_MODEL = "minishlab/potion-base-8M"
EXCLUDED_CORPUS = "gossipcop"


@cache
def load_starter_vectors() -> WordVectors:
    return load_word_vectors(VECTORS_MODEL)


@cache
def read_starter_data(data_directory: Path) -> TrainingData:
    """Return the examples that `make starter` trains on, without the teacher's outputs."""
    examples = read_examples(data_directory / "pheme.jsonl")
    corpora_examples = read_examples(data_directory / "rumor_corpora.jsonl.gz")
    examples += [example for example in corpora_examples if example.corpus != EXCLUDED_CORPUS]
    return replace(
        TrainingData.from_rumor_examples(examples),
        everyday=read_examples(data_directory / "everyday_tweets.jsonl.gz"),
        news=read_examples(data_directory / "news_posts.jsonl.gz"),
        unlabelled=read_examples(data_directory / "pheme_replies.jsonl.gz"),
        anomalies=read_examples(data_directory / "anomalies.jsonl.gz"),
    )


@cache
def load_starter_data(data_directory: Path, cache_directory: Path) -> TrainingData:
    """Return the starter's data with the teacher's outputs, which are kept in `cache_directory`."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    return add_teacher_outputs(read_starter_data(data_directory), TEACHER_MODEL, device, cache_directory)


def select_pheme(starter_data: TrainingData) -> TrainingData:
    """Return `starter_data` with only PHEME's posts as its labelled examples."""
    return starter_data.select_rows(
        index for index, example in enumerate(starter_data.labelled) if example.event
    )


def load_fold(
    data_directory: Path,
    cache_directory: Path,
    event_count: int,
    protocol: SplitProtocol,
    seed: int,
    fold_index: int,
) -> FoldData:
    """Split PHEME's `event_count` largest events by `protocol`, and train on the other corpora too.

    All folds share one teacher, which is fine-tuned on no PHEME post. The everyday tweets that it was
    fine-tuned on are removed from the held-out ones.
    """
    starter_data = load_starter_data(data_directory, cache_directory)
    pheme = select_pheme(starter_data).select_largest_events(event_count)
    fold = next(islice(generate_fold_data(pheme, protocol, seed), fold_index, None))
    other_corpora = starter_data.select_rows(
        index for index, example in enumerate(starter_data.labelled) if not example.event
    )
    training = replace(
        fold.training,
        labelled=[*fold.training.labelled, *other_corpora.labelled],
        labels=[*fold.training.labels, *other_corpora.labels],
    )
    unseen_indices = _find_unseen_indices(
        fold.everyday.labelled, select_teacher_inputs(starter_data).training_texts
    )
    return fold._replace(training=training, everyday=fold.everyday.select_rows(unseen_indices))


def _find_unseen_indices(examples: Sequence[Example], seen_texts: Sequence[str]) -> list[int]:
    seen_text_set = set(seen_texts)
    return [index for index, example in enumerate(examples) if example.text not in seen_text_set]
