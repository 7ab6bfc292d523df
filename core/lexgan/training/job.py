"""The training job: everything that a worker needs, and the conversion of its trained weights to a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import cast

import numpy as np
import torch

from lexgan.array_types import BoolArray
from lexgan.datasets.corpora import BREAKING_NEWS_TASK, RowGroup
from lexgan.datasets.training_data import TeacherOutputs, TrainingData
from lexgan.errors import LexganError
from lexgan.model.artifact import Model
from lexgan.model.export import export_networks, load_torch_networks, round_vectors
from lexgan.model.exported_networks import ExportedNetworks
from lexgan.model.story_memory import StoryMemory
from lexgan.model.thresholds import Thresholds
from lexgan.networks.config import NetworkConfig
from lexgan.networks.container import Networks
from lexgan.networks.convolutional_tagger import ConvolutionalTagger
from lexgan.networks.ngram_gate import NgramGate
from lexgan.text.nucleotides import get_most_common_length, normalize_gene_sequence
from lexgan.text.ragged_array import RaggedArray
from lexgan.text.special_pieces import SPECIAL_PIECES
from lexgan.text.tokenizer import Tokenizer
from lexgan.training.batching import Corpora, Corpus
from lexgan.training.distributed import DistributedContext
from lexgan.training.edit_detection_phase import calibrate_suspicion
from lexgan.training.embeddings import WordVectors, build_vocabulary
from lexgan.training.ngram_gate_phase import calibrate_ngram_gate
from lexgan.training.phase import TrainingContext
from lexgan.training.recipes import Recipe
from lexgan.training.source_rows import SourceRows, TextSource, build_source_rows
from lexgan.training.story_memory_builder import assign_event_ids, build_story_memory
from lexgan.training.task_labels import build_task_labels, sample_balanced_rows
from lexgan.training.thresholds import (
    ANOMALY_THRESHOLD,
    apply_temperature_scaling,
    calibrate_anomaly_gate,
    limit_false_positive_rate,
    select_rumor_threshold,
)
from lexgan.training.trainer import TrainingState, run_phases

SAMPLES_PER_ROW = 8
MAX_TRAINING_SAMPLE_SIZE = 200_000
MAX_VALIDATION_SAMPLE_SIZE = 4000


@dataclass(frozen=True)
class TrainingJob:
    """A recipe with its tokenised data.

    Attributes:
        training: The training split, truncated to `network_config.max_length`, as is `validation`.
        untruncated_validation: The validation split at full length, to calibrate on as inference reads it.
            Its everyday corpus excludes news.
        initial_networks: The weights to fine-tune. By default, they are initialised randomly.
    """

    recipe: Recipe
    seed: int
    network_config: NetworkConfig
    vocabulary: WordVectors
    training: Corpora
    validation: Corpora
    untruncated_validation: Corpora
    memory: StoryMemory | None
    initial_networks: ExportedNetworks | None = None

    def create_context(self, distributed: DistributedContext | None = None) -> TrainingContext:
        """Seed torch's generator and create the initial networks, which are identical on every worker."""
        torch.manual_seed(self.seed)
        if self.initial_networks:
            networks = load_torch_networks(self.initial_networks)
        else:
            networks = Networks(self.network_config, self.vocabulary.table)
            if self.vocabulary.gate and self.network_config.architecture == "convolutional":
                networks.gate.load_state_dict(self.vocabulary.gate.state_dict())
        distributed = distributed or DistributedContext()
        return TrainingContext(
            networks, self.create_tokenizer(), self.training, self.validation, self.seed, distributed
        )

    def create_tokenizer(self) -> Tokenizer:
        return Tokenizer(self.vocabulary.pieces, self.recipe.unit, self.recipe.correct_typos)

    def restore_networks(self, state: TrainingState) -> Networks:
        """Return new networks in evaluation mode, with the weights of `state`."""
        networks = Networks(self.network_config, self.vocabulary.table).eval()
        networks.load_state_dict(state.weights)
        return networks

    def build_model(self, state: TrainingState) -> Model:
        """Calibrate the weights of `state` on the validation split, and export them as a model."""
        recipe = self.recipe
        validation = self.untruncated_validation
        networks = self.restore_networks(state)
        tokenizer = self.create_tokenizer()
        if self.network_config.architecture == "convolutional":
            apply_temperature_scaling(networks, validation.labelled)
            calibrate_ngram_gate(cast(NgramGate, networks.gate), self.validation, tokenizer)
            calibrate_suspicion(cast(ConvolutionalTagger, networks.d_explain), self.validation.labelled)
        elif self.network_config.gate:
            calibrate_anomaly_gate(networks, validation)
        rumor_threshold = select_rumor_threshold(networks, validation.labelled, recipe.target_recall)
        thresholds = Thresholds(rumor_threshold, ANOMALY_THRESHOLD)
        model = Model(recipe.name, tokenizer, export_networks(networks), thresholds, self.memory)
        return limit_false_positive_rate(model, validation.everyday)

    def train_in_process(self) -> Model:
        """Run every phase in this process, without checkpoints, and return the model."""
        *_, final_state = run_phases(self.create_context(), self.recipe.phases)
        return self.build_model(final_state)

    def compute_digest(self) -> str:
        """Return a digest that is equal for jobs that the same workers would train to the same model."""
        digest = sha256(repr((self.recipe, self.seed, self.network_config)).encode())
        digest.update(self.vocabulary.table.numpy().tobytes())
        digest.update(self.training.labelled.sequences.values.tobytes())
        for corpora in (self.training, self.validation):
            for corpus in vars(corpora).values():
                digest.update(corpus.sequences.starts.tobytes())
                digest.update(corpus.labels.tobytes())
        return digest.hexdigest()[:12]


def prepare_job(
    recipe: Recipe, training_data: TrainingData, word_vectors: WordVectors, seed: int
) -> TrainingJob:
    """Split `training_data`, build the vocabulary from the training split, and tokenise both splits.

    Raises:
        LexganError: There are too few classes, examples or known words, or a gene sequence is invalid.
    """
    rng = np.random.default_rng(seed)
    rows = build_source_rows(training_data, recipe.unit, recipe.validation_fraction, rng)
    texts = rows.texts
    max_length = recipe.max_length
    positional = recipe.unit == "letter"
    if positional:
        max_length = get_most_common_length(texts)
        texts = [normalize_gene_sequence(text, max_length) for text in texts]
    vocabulary, used_piece_count = _build_training_vocabulary(recipe, word_vectors, texts, rows)
    tokenizer = Tokenizer(vocabulary.pieces, recipe.unit, recipe.correct_typos)
    piece_ids = tokenizer.encode(texts)
    truncated_ids = piece_ids.truncate(max_length)

    tasks = tuple(sorted({group.task for group in rows.groups if group.task}))
    if BREAKING_NEWS_TASK not in tasks:
        recipe = replace(recipe, target_recall=None)
    memory = None
    if recipe.has_story_memory:
        memory = _build_memory(training_data, rows, tokenizer.hash_words(piece_ids), tasks[0])
    training = _build_corpora(truncated_ids, rows, ~rows.is_validation)
    validation = _build_corpora(truncated_ids, rows, rows.is_validation)
    if recipe.architecture == "convolutional":
        sample_rows = partial(
            _sample_task_corpus, truncated_ids, rows, tasks, training_data.teacher_outputs, rng
        )
        training = replace(training, soft_labelled=sample_rows(~rows.is_validation, MAX_TRAINING_SAMPLE_SIZE))
        validation = replace(
            validation, soft_labelled=sample_rows(rows.is_validation, MAX_VALIDATION_SAMPLE_SIZE)
        )
    is_news = np.zeros_like(rows.is_validation)
    is_news[: len(rows.groups)] = [group == RowGroup("news") for group in rows.groups]

    network_config = NetworkConfig(
        classes=training_data.classes,
        has_edited_classes=recipe.has_edited_classes,
        monotone=False,
        max_length=max_length,
        positional=positional,
        tuned_piece_count=used_piece_count if recipe.tune_embeddings else 0,
        candidate_piece_count=min(used_piece_count, recipe.max_generator_vocabulary_size),
        gate=recipe.gate,
        anomaly_kinds=rows.anomaly_kinds,
        architecture=recipe.architecture,
        tasks=tasks if recipe.architecture == "convolutional" else (),
    )
    return TrainingJob(
        recipe,
        seed,
        network_config,
        vocabulary,
        training,
        validation,
        untruncated_validation=_build_corpora(piece_ids, rows, rows.is_validation & ~is_news),
        memory=memory,
    )


def _build_training_vocabulary(
    recipe: Recipe, word_vectors: WordVectors, texts: Sequence[str], rows: SourceRows
) -> tuple[WordVectors, int]:
    """Call `build_vocabulary` on the non-anomalous `texts` of the training split."""
    row_indices = np.flatnonzero(~rows.is_validation & (rows.sources != TextSource.ANOMALIES))
    training_texts = [texts[index] for index in row_indices.tolist()]
    vocabulary, used_piece_count = build_vocabulary(
        word_vectors, training_texts, recipe.unit, add_missing_words=recipe.tune_embeddings
    )
    if recipe.architecture == "convolutional":
        vocabulary = vocabulary._replace(table=round_vectors(vocabulary.table))
    if used_piece_count < len(SPECIAL_PIECES) + 2:
        raise LexganError("the training text has fewer than two words that have a word vector")
    return vocabulary, used_piece_count


def _build_memory(
    training_data: TrainingData, rows: SourceRows, words: RaggedArray, task: str
) -> StoryMemory:
    """Build the story memory from the labelled posts of `task`, the first: breaking news, if there is any.

    With misinformation corpora beside it, the memory would shift every post on their subjects. They are
    included only if `task` lacks one of the classes.
    """
    row_indices = rows.find_indices(TextSource.LABELLED)
    task_indices = row_indices[[rows.groups[index].task == task for index in row_indices]]
    if len(set(rows.labels[task_indices])) > 1:
        row_indices = task_indices
    event_ids = assign_event_ids([training_data.labelled[index].event for index in row_indices])
    everyday_words = words[rows.find_indices(TextSource.EVERYDAY)]
    return build_story_memory(words[row_indices], rows.labels[row_indices], event_ids, everyday_words)


def _build_corpora(piece_ids: RaggedArray, rows: SourceRows, split_mask: BoolArray) -> Corpora:
    """Group the rows in `split_mask` by source. `soft_labelled` is empty."""
    corpus = Corpus(piece_ids, rows.labels)
    labelled, everyday, unlabelled, anomalies = (
        corpus[rows.find_indices(source, split_mask)] for source in TextSource
    )
    return Corpora(labelled, everyday, unlabelled, anomalies, soft_labelled=corpus[np.arange(0)])


def _sample_task_corpus(
    piece_ids: RaggedArray,
    rows: SourceRows,
    tasks: Sequence[str],
    teacher_outputs: TeacherOutputs | None,
    rng: np.random.Generator,
    split_mask: BoolArray,
    max_sample_size: int,
) -> Corpus:
    """Return a balanced sample of the rows in `split_mask`, with the labels of `build_task_labels`."""
    row_indices = np.flatnonzero(split_mask & rows.has_tokens & (rows.sources != TextSource.ANOMALIES))
    texts = [rows.original_texts[index] for index in row_indices.tolist()]
    groups = [rows.groups[index] for index in row_indices.tolist()]
    task_labels = build_task_labels(texts, groups, tasks, teacher_outputs)
    sample_size = min(SAMPLES_PER_ROW * len(row_indices), max_sample_size)
    return Corpus(piece_ids[row_indices], task_labels)[
        sample_balanced_rows(task_labels, groups, sample_size, rng)
    ]
