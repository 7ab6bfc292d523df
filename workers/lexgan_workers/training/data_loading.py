"""Loads the recipe, training data and word vectors that a command's options specify."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec
import torch

from lexgan.datasets import Example, read_examples
from lexgan.datasets.training_data import TrainingData, are_gene_sequences, select_training_examples
from lexgan.errors import LexganError
from lexgan.feeds.messages import Decoder
from lexgan.model.artifact import STARTER_DIRECTORY
from lexgan.model.torch_backend import find_gpu_error
from lexgan.text.nucleotides import get_most_common_length, normalize_gene_sequence
from lexgan.training.embeddings import (
    WordVectors,
    create_nucleotide_vectors,
    find_glove_file,
    load_word_vectors,
)
from lexgan.training.gene_recipe import build_gene_recipe
from lexgan.training.recipes import DEFAULT_RECIPE, PAPER_RECIPE, Recipe
from lexgan.training.teacher_cache import add_teacher_outputs
from lexgan_workers.console_output import RejectionReporter
from lexgan_workers.training.device_selection import TrainingDevice


class TrainingInputs(NamedTuple):
    recipe: Recipe
    training_data: TrainingData
    word_vectors: WordVectors


@dataclass(frozen=True)
class TrainingOptions:
    """The data options of `train`, `retrain`, `evaluate` and `crossvalidate`."""

    data_paths: Sequence[Path]
    decoder: Decoder
    recipe_name: str = "default"
    vectors: str | None = None
    rumor_labels: Sequence[str] = ()
    everyday_paths: Sequence[Path] = ()
    news_paths: Sequence[Path] = ()
    unlabelled_paths: Sequence[Path] = ()
    anomalies_paths: Sequence[Path] = ()
    teacher: str | None = None
    rejection_reporter: RejectionReporter = field(default_factory=RejectionReporter)

    def load_inputs(
        self, transform_data: Callable[[TrainingData], TrainingData] | None = None
    ) -> TrainingInputs:
        """Read the files, apply `transform_data` and select the recipe. `add_teacher` runs the teacher.

        Raises:
            LexganError: A file can't be read, or an option does not apply to the data or to the recipe.
        """
        examples = select_training_examples(self.load_examples(*self.data_paths))
        if are_gene_sequences(examples):
            extra_paths = (
                *self.everyday_paths,
                *self.news_paths,
                *self.unlabelled_paths,
                *self.anomalies_paths,
            )
            if transform_data or self.vectors or self.teacher or extra_paths:
                raise LexganError(
                    f"{self.data_description} holds gene sequences, which can't be combined with reviews, "
                    "--vectors, --teacher, --everyday, --news, --unlabelled or --anomalies"
                )
            return self._build_gene_inputs(examples)
        training_data = replace(
            TrainingData.from_rumor_examples(examples, self.rumor_labels),
            everyday=self.load_examples(*self.everyday_paths),
            news=self.load_examples(*self.news_paths),
            unlabelled=self.load_examples(*self.unlabelled_paths),
            anomalies=self.load_examples(*self.anomalies_paths),
        )
        if transform_data:
            training_data = transform_data(training_data)
        if self.recipe_name == "paper":
            return self._build_paper_inputs(training_data)
        word_vectors = load_word_vectors(self.vectors or str(STARTER_DIRECTORY))
        return TrainingInputs(DEFAULT_RECIPE, training_data, word_vectors)

    @property
    def data_description(self) -> str:
        return ", ".join(map(str, self.data_paths))

    def add_teacher(
        self,
        training_data: TrainingData,
        device: TrainingDevice = "auto",
        cache_directory: Path | None = None,
    ) -> TrainingData:
        """Return `training_data` with the teacher's outputs, if there is a teacher.

        It runs in this process, on this machine's GPU if torch can use one and `device` is not "cpu".
        """
        if not self.teacher:
            return training_data
        teacher_device = torch.device("cpu" if device == "cpu" or find_gpu_error() else "cuda")
        print(f"Running the teacher on {teacher_device}, which can take many minutes", file=sys.stderr)
        return add_teacher_outputs(training_data, self.teacher, teacher_device, cache_directory)

    def compute_digest(self) -> str:
        """Return the SHA-256 digest of the options and of the examples in the files."""
        options = (self.recipe_name, self.vectors, sorted(self.rumor_labels), self.teacher)
        digest = sha256(repr(options).encode())
        for paths in (
            self.data_paths,
            self.everyday_paths,
            self.news_paths,
            self.unlabelled_paths,
            self.anomalies_paths,
        ):
            # `load_inputs` reports the rejections.
            examples_by_file = [read_examples(path, lambda _: None, self.decoder) for path in paths]
            digest.update(repr(examples_by_file).encode())
        return digest.hexdigest()

    def load_examples(self, *paths: Path) -> list[Example]:
        """Return the examples in `paths`, and report the rejected records. A file is the default corpus."""
        return [
            msgspec.structs.replace(example, corpus=example.corpus or str(path))
            for path in paths
            for example in read_examples(path, self.rejection_reporter, self.decoder)
        ]

    def filter_gene_sequences(self, examples: list[Example], expected_length: int) -> list[Example]:
        """Return the examples that are gene sequences of `expected_length`, and report the others.

        Raises:
            LexganError: No example is valid.
        """
        valid_examples = []
        for example in examples:
            try:
                normalize_gene_sequence(example.text, expected_length)
            except LexganError as error:
                self.rejection_reporter(
                    LexganError(f"{self.data_description}: example {example.id}: {error}")
                )
            else:
                valid_examples.append(example)
        if not valid_examples:
            raise LexganError(f"{self.data_description} holds no gene sequence of {expected_length} letters")
        return valid_examples

    def _build_gene_inputs(self, examples: list[Example]) -> TrainingInputs:
        sequence_length = get_most_common_length([example.text for example in examples])
        sequences = self.filter_gene_sequences(examples, sequence_length)
        training_data = TrainingData.from_class_examples(sequences)
        return TrainingInputs(build_gene_recipe(), training_data, create_nucleotide_vectors())

    def _build_paper_inputs(self, training_data: TrainingData) -> TrainingInputs:
        if self.teacher:
            raise LexganError(f"--recipe paper has no teacher: omit --teacher {self.teacher} or --recipe")
        word_vectors = load_word_vectors(self.vectors or find_glove_file(self.data_paths[0].parent))
        return TrainingInputs(PAPER_RECIPE, training_data, word_vectors)
