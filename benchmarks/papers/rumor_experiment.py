"""Trains and evaluates every model of the LEX-GAN paper's table 1 on one fold of PHEME."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from benchmarks.harness.experiments import MetricTable
from benchmarks.papers.ablations import train_lex_lstm, train_networks, train_with_random_swaps
from benchmarks.papers.baselines import (
    RUMOR_LAYER_SIZES,
    SupervisedPhase,
    append_edited_rows,
    augment_job_with_edits,
    fit_tfidf_classifier,
    pretrain_vae,
    train_neural_baseline,
)
from benchmarks.papers.edit_detection import EDIT_FRACTION, compare_editors
from lexgan.array_types import BoolArray
from lexgan.datasets import read_examples
from lexgan.datasets.training_data import TrainingData
from lexgan.evaluation.metrics import compute_accuracy, compute_macro_f1
from lexgan.evaluation.splits import SplitProtocol, create_folds
from lexgan.networks.batching import predict_in_batches
from lexgan.networks.container import Networks
from lexgan.text.special_pieces import UNKNOWN_ID
from lexgan.text.tokenizer import Tokenizer, split_text
from lexgan.training.batching import Corpus
from lexgan.training.embeddings import WordVectors, find_glove_file, load_word_vectors
from lexgan.training.job import TrainingJob, prepare_job
from lexgan.training.phase import TrainingContext
from lexgan.training.recipes import PAPER_PHASES, PAPER_RECIPE
from lexgan.training.thresholds import select_rumor_threshold

RANDOM_SWAPS_MODEL = "Ablation: random swaps for generators"
NO_EDITS_MODEL = "Ablation: no edited text"
UNWEIGHTED_MODEL = "LEX-GAN, equations 17 and 18 unweighted"
AUGMENTED_MODEL_SUFFIX = ", trained on both"  # on clean and edited text

# Indexed by `2 * true_label + predicted_label`.
CONFUSION_CELLS = ("true negatives", "false positives", "false negatives", "true positives")


@cache
def load_glove(data_directory: Path) -> WordVectors:
    return load_word_vectors(find_glove_file(data_directory))


def load_pheme(data_directory: Path, event_count: int) -> TrainingData:
    """Load the posts of PHEME's `event_count` largest events."""
    examples = read_examples(data_directory / "pheme.jsonl")
    return TrainingData.from_rumor_examples(examples).select_largest_events(event_count)


def run_rumor_experiment(
    data_directory: Path,
    _cache_prefix: str,
    event_count: int,
    protocol: SplitProtocol,
    seed: int,
    fold_index: int,
) -> MetricTable:
    """Return each model's metrics on one test fold, both clean and with LEX-GAN's edits appended.

    Only seed 0 trains the neural baselines. The "random" protocol adds the metrics of `compare_editors`.
    """
    dataset = load_pheme(data_directory, event_count)
    fold = create_folds(protocol, dataset.labelled, dataset.labels, seed)[fold_index]
    training_data = dataset.select_rows(fold.train_indices)
    test_data = dataset.select_rows(fold.test_indices)
    job = prepare_job(replace(PAPER_RECIPE, gate=None), training_data, load_glove(data_directory), seed)
    lex_gan = train_networks(job.create_context(), PAPER_PHASES)
    clean_corpus = encode_test_corpus(job, test_data)
    mixed_corpus = append_edited_rows(clean_corpus, lex_gan.networks, EDIT_FRACTION)

    contexts_by_model = {"LEX-GAN": lex_gan, NO_EDITS_MODEL: _train_without_edits(job)}
    metrics: MetricTable = {}
    if seed == 0 or protocol != "event":
        metrics["TF-IDF"] = _evaluate_tfidf(job, training_data, test_data, mixed_corpus)
    if protocol == "random":
        ablation = train_with_random_swaps(job, PAPER_PHASES)
        contexts_by_model[RANDOM_SWAPS_MODEL] = ablation
        metrics |= compare_editors(lex_gan, ablation.networks.d_explain, clean_corpus.to_batch().ids)
    if seed == 0:
        contexts_by_model |= _train_first_seed_models(job, lex_gan.networks, protocol)
    for model_name, context in contexts_by_model.items():
        flagged_mask = _predict_rumors(context, mixed_corpus)
        metrics[model_name] = _compute_metrics(mixed_corpus, flagged_mask)
    return metrics


def encode_test_corpus(job: TrainingJob, test_data: TrainingData) -> Corpus:
    """Tokenise the labelled examples of `test_data` with the vocabulary and maximum length of `job`."""
    tokenizer = Tokenizer(job.vocabulary.pieces, job.recipe.unit)
    sequences = tokenizer.encode([example.text for example in test_data.labelled])
    return Corpus(sequences.truncate(job.network_config.max_length), np.array(test_data.labels))


def _train_without_edits(job: TrainingJob) -> TrainingContext:
    phase = partial(SupervisedPhase, name=NO_EDITS_MODEL, epochs=9, early_stopping_epochs=2)
    return train_networks(job.create_context(), [phase])


def _train_first_seed_models(
    job: TrainingJob, lex_gan: Networks, protocol: SplitProtocol
) -> dict[str, TrainingContext]:
    """Train LEX-LSTM, the neural baselines and, for the "random" `protocol`, LEX-GAN without loss weights."""
    first_phase = PAPER_PHASES[0]  # D_classify is frozen after it
    contexts_by_model = {"LEX-LSTM": train_lex_lstm(job, [first_phase])}
    if protocol == "random":
        unweighted_phase = partial(first_phase, edited_loss_weight=1.0, replaced_position_weight=1.0)
        contexts_by_model[UNWEIGHTED_MODEL] = train_networks(job.create_context(), [unweighted_phase])
    vae = pretrain_vae(job)
    augmented_job = augment_job_with_edits(job, lex_gan, EDIT_FRACTION)
    for model_name in RUMOR_LAYER_SIZES:
        contexts_by_model[model_name] = train_neural_baseline(job, model_name, vae)
        augmented_model_name = model_name + AUGMENTED_MODEL_SUFFIX
        contexts_by_model[augmented_model_name] = train_neural_baseline(augmented_job, model_name, vae)
    return contexts_by_model


def _predict_rumors(context: TrainingContext, test_corpus: Corpus) -> BoolArray:
    """Flag the rows of `test_corpus` at the threshold with the best macro-F1 on `context.validation`.

    For a model trained on clean and edited text, that split includes edited text too.
    """
    networks = context.networks
    threshold = select_rumor_threshold(networks, context.validation.labelled)
    logits = predict_in_batches(networks.d_classify.compute_rumor_logit, test_corpus.sequences)
    return logits.sigmoid().numpy() > threshold


def _evaluate_tfidf(
    job: TrainingJob, training_data: TrainingData, test_data: TrainingData, mixed_corpus: Corpus
) -> dict[str, float]:
    """Evaluate TF-IDF on the same tokens as the networks, with out-of-vocabulary words restored."""
    training_texts = [" ".join(split_text(example.text, "word")) for example in training_data.labelled]
    classifier = fit_tfidf_classifier(training_texts, training_data.labels)
    source_examples = [*test_data.labelled] * 2  # of the clean rows, then of the edited rows
    test_texts = []
    for example, ids in zip(source_examples, mixed_corpus.sequences.to_padded(), strict=True):
        words = [
            original_word if piece_id == UNKNOWN_ID else job.vocabulary.pieces[piece_id]
            for original_word, piece_id in zip(split_text(example.text, "word"), ids, strict=False)
        ]
        test_texts.append(" ".join(words))
    return _compute_metrics(mixed_corpus, classifier.predict(test_texts).astype(bool))


def _compute_metrics(mixed_corpus: Corpus, flagged_mask: BoolArray) -> dict[str, float]:
    """Return macro-F1 and accuracy on the clean rows and on all rows, and the clean rows' confusion counts.

    The "balanced" metrics weight the classes equally, which equals downsampling without its variance.
    """
    clean_count = len(mixed_corpus) // 2
    metrics: dict[str, float] = {"size": clean_count}
    for subset, row_count in (("clean", clean_count), ("mixed", len(mixed_corpus))):
        true_labels = mixed_corpus.labels[:row_count]
        predicted_labels = flagged_mask[:row_count].astype(int)
        balanced_weights = compute_sample_weight("balanced", true_labels)
        for weighting, weights in (("natural", None), ("balanced", balanced_weights)):
            prefix = f"{subset} {weighting}"
            metrics[f"{prefix} F1"] = compute_macro_f1(true_labels, predicted_labels, weights)
            metrics[f"{prefix} accuracy"] = compute_accuracy(true_labels, predicted_labels, weights)
    cell_indices = 2 * mixed_corpus.labels + flagged_mask
    cell_counts = np.bincount(cell_indices[:clean_count], minlength=len(CONFUSION_CELLS))
    return metrics | dict(zip(CONFUSION_CELLS, cell_counts.tolist(), strict=True))
