"""The LEX-GAN paper's tables 3 and 8: splice site classification, on clean and on mutated sequences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from benchmarks.harness.experiments import (
    SEEDS,
    ExperimentRunner,
    MetricTable,
    format_markdown_table,
    format_metric_over_seeds,
)
from benchmarks.papers.ablations import train_lex_lstm, train_networks
from benchmarks.papers.baselines import (
    GENE_LAYER_SIZES,
    append_edited_rows,
    augment_job_with_edits,
    fit_tfidf_classifier,
    pretrain_vae,
    train_neural_baseline,
)
from benchmarks.papers.edit_detection import measure_edit_detection
from benchmarks.papers.gene_datasets import MUTATION_RATES, load_train_test_split
from benchmarks.papers.gene_protocols import build_adversarial_gene_recipe
from benchmarks.papers.rumor_experiment import encode_test_corpus
from lexgan.datasets.training_data import TrainingData
from lexgan.evaluation.metrics import compute_accuracy, compute_auroc
from lexgan.networks.batching import predict_in_batches
from lexgan.networks.container import Networks
from lexgan.training.batching import Corpus
from lexgan.training.embeddings import create_nucleotide_vectors
from lexgan.training.job import TrainingJob, prepare_job

KMER_LENGTH = 6  # in bases, of a term of the TF-IDF baseline
UNRESTRICTED_VOCABULARY_SIZE = 100  # exceeds the number of nucleotide codes

RARE_CODES_MODEL = "LEX-GAN, also writing N and other rare codes"
DEDUPLICATED_MODEL = "LEX-GAN, without test sequences that are also in training"
MODEL_NAMES = ("LEX-GAN", DEDUPLICATED_MODEL, "LEX-LSTM", "TF-IDF", *GENE_LAYER_SIZES, RARE_CODES_MODEL)
# In the last condition, the mutated sequences of each class are a separate class.
TEST_CONDITIONS = ("Clean", "With mutated", "With mutated, twins apart")
TABLE_3_METRICS = ("macro-F1", "accuracy", "AUROC")
TABLE_8_METRICS = ("precision", "recall", "macro-F1")
# The paper's last metric in each of `TEST_CONDITIONS`: AUROC in table 3, macro-F1 in table 8.
PUBLISHED_SCORES = {
    "nn269_acceptor": {
        "LEX-GAN": (0.9807, 0.9691, 0.9894),
        "LEX-LSTM": (0.9781, 0.9658, 0.9879),
        "LSTM": (0.9305, 0.9036, 0.9715),
        "CNN": (0.6324, 0.6131, 0.8875),
        "VAE-LSTM": (0.8451, 0.7780, 0.8806),
        "VAE-CNN": (0.6135, 0.6219, 0.8411),
    },
    "nn269_donor": {
        "LEX-GAN": (0.9810, 0.9635, 0.9776),
        "LEX-LSTM": (0.9822, 0.9766, 0.9541),
        "LSTM": (0.9003, 0.8802, 0.9246),
        "CNN": (0.9795, 0.9746, 0.9596),
        "VAE-LSTM": (0.9218, 0.8217, 0.9194),
        "VAE-CNN": (0.9554, 0.8528, 0.9190),
    },
    "splice_junction": {
        "LEX-GAN": (0.9571, 0.9403, 0.9297),
        "LSTM": (0.7911, 0.7972, 0.7953),
        "CNN": (0.7265, 0.7280, 0.7165),
        "VAE-LSTM": (0.3494, 0.4806, 0.3086),
        "VAE-CNN": (0.8441, 0.8236, 0.3870),
    },
}


def generate_tables(runner: ExperimentRunner) -> Iterator[str]:
    """Yield one table for each dataset."""
    keys = [(dataset_name, seed) for seed in SEEDS for dataset_name in reversed(MUTATION_RATES)]
    results = runner.run_experiments(run_gene_experiment, keys)
    for dataset_name in MUTATION_RATES:
        yield _format_dataset_table(dataset_name, [results[dataset_name, seed] for seed in SEEDS])


def _format_dataset_table(dataset_name: str, tables_by_seed: Sequence[MetricTable]) -> str:
    metric_names = TABLE_8_METRICS if dataset_name == "splice_junction" else TABLE_3_METRICS
    header = ["Model"]
    for condition in TEST_CONDITIONS:
        header += [f"{condition}: {metric_names[0]}", *metric_names[1:], "paper's"]
    header.append("D_explain macro-F1")
    rows = [
        _format_model_row(
            model_name, tables_by_seed, metric_names, PUBLISHED_SCORES[dataset_name].get(model_name)
        )
        for model_name in MODEL_NAMES
        if model_name in tables_by_seed[0]
    ]
    return format_markdown_table(dataset_name, header, rows)


def _format_model_row(
    model_name: str,
    tables_by_seed: Sequence[MetricTable],
    metric_names: Sequence[str],
    published_scores: Sequence[float] | None,
) -> list[str]:
    cells = [model_name]
    for condition_index, condition in enumerate(TEST_CONDITIONS):
        for metric_name in metric_names:
            cells.append(format_metric_over_seeds(tables_by_seed, model_name, f"{condition} {metric_name}"))
        cells.append(f"{published_scores[condition_index]:.4f}" if published_scores else "")
    return [*cells, format_metric_over_seeds(tables_by_seed, model_name, "D_explain")]


def run_gene_experiment(data_directory: Path, dataset_name: str, seed: int) -> MetricTable:
    """Return each model's metrics on the test split of `dataset_name`. Only seed 0 trains the baselines."""
    training_data, test_data = load_train_test_split(data_directory / f"{dataset_name}.csv", seed)
    mutation_rate = MUTATION_RATES[dataset_name]
    recipe = build_adversarial_gene_recipe(mutation_rate)
    job = prepare_job(recipe, training_data, create_nucleotide_vectors(), seed)
    lex_gan, mixed_corpus, lex_gan_metrics = _train_and_evaluate_lex_gan(job, test_data, mutation_rate)
    deduplicated_corpus = _remove_training_duplicates(mixed_corpus, training_data, test_data)
    metrics = {
        "LEX-GAN": lex_gan_metrics,
        DEDUPLICATED_MODEL: _evaluate_classifier(lex_gan, deduplicated_corpus),
    }
    if seed != 0:
        return metrics

    metrics |= _train_and_evaluate_baselines(job, lex_gan, mixed_corpus, mutation_rate)
    if dataset_name == "splice_junction":
        rare_codes_recipe = replace(recipe, max_generator_vocabulary_size=UNRESTRICTED_VOCABULARY_SIZE)
        rare_codes_job = prepare_job(rare_codes_recipe, training_data, create_nucleotide_vectors(), seed)
        _, _, metrics[RARE_CODES_MODEL] = _train_and_evaluate_lex_gan(
            rare_codes_job, test_data, mutation_rate
        )
    return metrics


def _remove_training_duplicates(
    mixed_corpus: Corpus, training_data: TrainingData, test_data: TrainingData
) -> Corpus:
    """Return `mixed_corpus` without the test sequences that are in `training_data`, or their mutations."""
    training_texts = {example.text for example in training_data.labelled}
    is_unseen = [example.text not in training_texts for example in test_data.labelled]
    return mixed_corpus[np.flatnonzero(is_unseen * 2)]  # the clean rows, then the mutated rows


def _train_and_evaluate_lex_gan(
    job: TrainingJob, test_data: TrainingData, mutation_rate: float
) -> tuple[Networks, Corpus, dict[str, float]]:
    """Return the trained networks, the test corpus with their mutations appended, and their metrics on it."""
    networks = train_networks(job.create_context(), job.recipe.phases).networks
    clean_corpus = encode_test_corpus(job, test_data)
    mixed_corpus = append_edited_rows(clean_corpus, networks, mutation_rate)
    _, d_explain_f1 = measure_edit_detection(
        networks.d_explain, networks.generators, clean_corpus.to_batch().ids, mutation_rate
    )
    metrics = _evaluate_classifier(networks, mixed_corpus) | {"D_explain": d_explain_f1}
    return networks, mixed_corpus, metrics


def _train_and_evaluate_baselines(
    job: TrainingJob, lex_gan: Networks, mixed_corpus: Corpus, mutation_rate: float
) -> MetricTable:
    """Evaluate LEX-LSTM and the baselines on `mixed_corpus`.

    The baselines are trained on clean sequences and on their mutations by `lex_gan`.
    """
    vae = pretrain_vae(job)
    augmented_job = augment_job_with_edits(job, lex_gan, mutation_rate)
    networks_by_model = {
        name: train_neural_baseline(augmented_job, name, vae).networks for name in GENE_LAYER_SIZES
    }
    networks_by_model["LEX-LSTM"] = train_lex_lstm(job, job.recipe.phases[:1]).networks
    metrics = {"TF-IDF": _evaluate_tfidf(augmented_job.training.labelled, mixed_corpus)}
    for model_name, networks in networks_by_model.items():
        metrics[model_name] = _evaluate_classifier(networks, mixed_corpus)
    return metrics


def _evaluate_classifier(networks: Networks, mixed_corpus: Corpus) -> dict[str, float]:
    logits = predict_in_batches(networks.d_classify, mixed_corpus.sequences)
    return _compute_metrics(mixed_corpus, logits.softmax(1).numpy())


def _evaluate_tfidf(training_corpus: Corpus, mixed_corpus: Corpus) -> dict[str, float]:
    classifier = fit_tfidf_classifier(
        _format_kmers(training_corpus), training_corpus.labels.tolist(), character_ngrams=False
    )
    return _compute_metrics(mixed_corpus, classifier.predict_proba(_format_kmers(mixed_corpus)))


def _format_kmers(corpus: Corpus) -> list[str]:
    """Return each row's overlapping k-mers, separated by spaces, with piece ids as hexadecimal digits."""
    texts = []
    for ids in corpus.sequences.to_padded():
        digits = "".join(f"{piece_id:x}" for piece_id in ids)
        kmer_count = len(digits) - KMER_LENGTH + 1
        texts.append(" ".join(digits[start : start + KMER_LENGTH] for start in range(kmer_count)))
    return texts


def _compute_metrics(mixed_corpus: Corpus, output_probabilities: np.ndarray) -> dict[str, float]:
    """Return every metric in each of `TEST_CONDITIONS`, keyed by "CONDITION METRIC".

    `output_probabilities` is `[row_count, 2 * class_count]`: the clean classes, then the mutated classes.
    """
    class_count = output_probabilities.shape[1] // 2
    clean_count = len(mixed_corpus) // 2
    class_labels = mixed_corpus.labels % class_count
    class_probabilities = output_probabilities[:, :class_count] + output_probabilities[:, class_count:]
    condition_inputs = (
        (class_labels[:clean_count], class_probabilities[:clean_count]),
        (class_labels, class_probabilities),
        (mixed_corpus.labels, output_probabilities),
    )
    metrics = {}
    for condition, (true_labels, probabilities) in zip(TEST_CONDITIONS, condition_inputs, strict=True):
        predicted_labels = probabilities.argmax(1)
        precision, recall, macro_f1, _ = precision_recall_fscore_support(
            true_labels, predicted_labels, average="macro", zero_division=0
        )
        metrics[f"{condition} precision"] = float(precision)
        metrics[f"{condition} recall"] = float(recall)
        metrics[f"{condition} macro-F1"] = float(macro_f1)
        metrics[f"{condition} accuracy"] = compute_accuracy(true_labels, predicted_labels)
        metrics[f"{condition} AUROC"] = compute_auroc(true_labels, probabilities)
    return metrics
