"""The anomaly paper's experiment: 20 Newsgroups is the normal text, and movie reviews are the anomalies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
from sklearn.covariance import LedoitWolf
from torch import Tensor

from benchmarks.harness.experiments import (
    SEEDS,
    ExperimentRunner,
    MetricTable,
    format_markdown_table,
    format_metric_over_seeds,
)
from benchmarks.papers.baselines import fit_tfidf_classifier
from benchmarks.papers.rumor_experiment import load_glove
from lexgan.array_types import Float64Array, Int64Array
from lexgan.datasets import Example, read_examples
from lexgan.datasets.training_data import TrainingData
from lexgan.evaluation.metrics import compute_auroc
from lexgan.evaluation.plots import plot_report
from lexgan.evaluation.predictions import Predictions
from lexgan.model.artifact import Model
from lexgan.networks.anomaly_gate import AnomalyGate
from lexgan.networks.batching import predict_in_batches
from lexgan.networks.config import GateConfig
from lexgan.text.ragged_array import RaggedArray
from lexgan.text.tokenizer import split_text
from lexgan.training.batching import Corpus
from lexgan.training.job import prepare_job
from lexgan.training.recipes import AUTOENCODER_PHASE, PAPER_RECIPE, TEXTGAN_PHASE

WORDS_PER_DOCUMENT = 100
SURPRISAL_WEIGHT = 0.25
# File name prefixes of the review corpus's first two folds. They were used for design, so are not tested.
DEVELOPMENT_REVIEW_PREFIXES = ("cv0", "cv1")
KNOWN_REVIEW_COUNT = 50  # the "known" variant trains on this many reviews as a labelled anomaly kind
ANOMALY_LABEL = 1

GATE_RECIPE = replace(
    PAPER_RECIPE,
    phases=(TEXTGAN_PHASE, partial(AUTOENCODER_PHASE, surprisal_weight=SURPRISAL_WEIGHT)),
    max_length=WORDS_PER_DOCUMENT,
    validation_fraction=0.25,  # of the 80% that is not tested, for a 60/20/20 split
)
MEAN_POOLED_GATE = GateConfig(window_sizes=(1, 2), filter_count=32, pooling="mean")
GATE_CONFIGS = {"paper": PAPER_RECIPE.gate, "mean-pooled": MEAN_POOLED_GATE, "known": MEAN_POOLED_GATE}
ROW_TITLES = {
    "paper": "The paper's: windows 3, 4, 5, max-pooled",
    "mean-pooled": "Windows 1, 2, mean-pooled",
    "known": f"The same, with {KNOWN_REVIEW_COUNT} reviews as a known kind",
    "TF-IDF": "TF-IDF with logistic regression",
}
COLUMNS = ("Autoencoder", "With single-word surprisal", "Maximum softmax", "Mahalanobis", "Error ratio")


def generate_tables(runner: ExperimentRunner) -> Iterator[str]:
    """Yield the AUROC table. Each experiment also writes its plots to the cache directory."""
    keys = [("newsgroups", variant, seed) for seed in SEEDS for variant in GATE_CONFIGS]
    results = runner.run_experiments(partial(run_anomaly_experiment, runner.cache_directory), keys)
    rows = [
        [title, *(format_metric_over_seeds(results.values(), row_name, column) for column in COLUMNS)]
        for row_name, title in ROW_TITLES.items()
    ]
    yield format_markdown_table(
        "20 Newsgroups against movie reviews, AUROC", ("Discriminator", *COLUMNS), rows
    )


def run_anomaly_experiment(
    plot_directory: Path, data_directory: Path, cache_prefix: str, variant: str, seed: int
) -> MetricTable:
    """Train the gate `variant`, a key of `GATE_CONFIGS`, and return how well it detects movie reviews.

    Seed 0 of the "paper" variant also evaluates TF-IDF.
    """
    training_data, normal_texts = _load_newsgroups(data_directory)
    development_texts, anomalous_texts = _load_reviews(data_directory)
    if variant == "known":
        training_data = replace(training_data, anomalies=_select_known_reviews(development_texts, seed))
    recipe = replace(GATE_RECIPE, gate=GATE_CONFIGS[variant])
    job = prepare_job(recipe, training_data, load_glove(data_directory), seed)
    model = job.train_in_process()

    test_texts = normal_texts + anomalous_texts
    true_labels = (np.arange(len(test_texts)) >= len(normal_texts)).astype(np.int64)
    test_sequences = model.tokenizer.encode(test_texts)
    predictions = _predict_anomalies(model, test_sequences, true_labels)
    plot_report(predictions, plot_directory / f"{cache_prefix}-{variant}-{seed}.png")
    gate_metrics = _compute_gate_metrics(
        cast(AnomalyGate, model.networks.gate), job.training.labelled, test_sequences, predictions
    )
    metrics = {variant: gate_metrics}
    if variant == "paper" and seed == 0:
        metrics["TF-IDF"] = _evaluate_tfidf(training_data, test_texts, true_labels)
    return metrics


def _read_documents(dataset_path: Path) -> list[Example]:
    """Return the first `WORDS_PER_DOCUMENT` alphabetic words of each text that has at least that many.

    This keeps length and punctuation from revealing a document's class.
    """
    documents = []
    for example in read_examples(dataset_path):
        words = [word for word in split_text(example.text, "word") if word.isalpha()]
        if len(words) >= WORDS_PER_DOCUMENT:
            documents.append(Example(" ".join(words[:WORDS_PER_DOCUMENT]), example.label, example.id))
    return documents


def _load_newsgroups(data_directory: Path) -> tuple[TrainingData, list[str]]:
    """Return the training data, and the texts of a test fifth that is the same for every seed."""
    dataset = TrainingData.from_class_examples(_read_documents(data_directory / "newsgroups20.jsonl.gz"))
    document_count = len(dataset.labels)
    shuffled_indices = np.random.default_rng(0).permutation(document_count)[::-1]
    test_indices, train_indices = np.split(shuffled_indices, [document_count // 5])
    return dataset.select_rows(train_indices), [dataset.labelled[index].text for index in test_indices]


def _load_reviews(data_directory: Path) -> tuple[list[str], list[str]]:
    """Return the texts of the development reviews, and of the test reviews."""
    development_texts = []
    test_texts = []
    for review in _read_documents(data_directory / "polarity.jsonl.gz"):
        if Path(review.id or "").name.startswith(DEVELOPMENT_REVIEW_PREFIXES):
            development_texts.append(review.text)
        else:
            test_texts.append(review.text)
    return development_texts, test_texts


def _select_known_reviews(development_texts: Sequence[str], seed: int) -> list[Example]:
    """Return up to `KNOWN_REVIEW_COUNT` evenly spaced reviews as labelled anomalies, from index `seed`."""
    stride = len(development_texts) // KNOWN_REVIEW_COUNT
    return [Example(text, "review") for text in development_texts[seed::stride][:KNOWN_REVIEW_COUNT]]


def _predict_anomalies(model: Model, sequences: RaggedArray, true_labels: Int64Array) -> Predictions:
    gate = cast(AnomalyGate, model.networks.gate)
    anomaly_scores = predict_in_batches(gate, sequences).double().numpy()
    reconstruction_errors = predict_in_batches(gate.compute_reconstruction_error, sequences).double().numpy()
    return Predictions(
        classes=("newsgroups", "reviews"),
        true_labels=true_labels,
        predicted_labels=(anomaly_scores > model.thresholds.anomaly).astype(np.int64),
        probabilities=np.c_[1 - anomaly_scores, anomaly_scores],
        reconstruction_errors=reconstruction_errors,
    )


def _compute_gate_metrics(
    gate: AnomalyGate, training_corpus: Corpus, test_sequences: RaggedArray, predictions: Predictions
) -> dict[str, float]:
    """Return `COLUMNS`: the AUROC of four anomaly scores, and the ratio of mean reconstruction errors."""
    errors = predictions.reconstruction_errors
    assert errors is not None
    is_anomaly = predictions.true_labels == ANOMALY_LABEL
    class_count = len(np.unique(training_corpus.labels))
    scores_by_method = (
        errors,
        predictions.probabilities[:, ANOMALY_LABEL],
        -_compute_max_softmax(gate, test_sequences, class_count),
        _compute_mahalanobis_distances(gate, training_corpus, test_sequences),
    )
    aurocs = [compute_auroc(is_anomaly, scores) for scores in scores_by_method]
    error_ratio = float(errors[is_anomaly].mean() / errors[~is_anomaly].mean())
    return dict(zip(COLUMNS, [*aurocs, error_ratio], strict=True))


def _compute_max_softmax(gate: AnomalyGate, sequences: RaggedArray, class_count: int) -> Tensor:
    """Return each row's highest probability among the discriminator's first `class_count` outputs."""

    def compute_max_probability(ids: Tensor) -> Tensor:
        real_logits = gate.compute_activations(ids).logits[:, :-1]  # the last output is for generated text
        return real_logits.softmax(1)[:, :class_count].amax(1)

    return predict_in_batches(compute_max_probability, sequences)


def _compute_mahalanobis_distances(
    gate: AnomalyGate, training_corpus: Corpus, test_sequences: RaggedArray
) -> Float64Array:
    """Return each test row's squared distance to the nearest class mean in the discriminator's hidden layer.

    All classes share one covariance matrix.
    """

    def compute_hidden_activations(ids: Tensor) -> Tensor:
        return gate.compute_activations(ids).hidden

    training_features = predict_in_batches(compute_hidden_activations, training_corpus.sequences).numpy()
    test_features = predict_in_batches(compute_hidden_activations, test_sequences).numpy()
    labels = training_corpus.labels
    class_means = np.stack([training_features[labels == label].mean(0) for label in np.unique(labels)])
    covariance = LedoitWolf(assume_centered=True).fit(training_features - class_means[labels])
    distances_by_class = [covariance.mahalanobis(test_features - class_mean) for class_mean in class_means]
    return np.asarray(np.min(distances_by_class, axis=0))


def _evaluate_tfidf(
    training_data: TrainingData, test_texts: Sequence[str], true_labels: Int64Array
) -> dict[str, float]:
    """Return the AUROC of a TF-IDF newsgroup classifier's negated maximum class probability."""
    training_texts = [document.text for document in training_data.labelled]
    classifier = fit_tfidf_classifier(training_texts, training_data.labels, character_ngrams=False)
    max_probabilities = classifier.predict_proba(test_texts).max(1)
    return {"Maximum softmax": compute_auroc(true_labels, -max_probabilities)}
