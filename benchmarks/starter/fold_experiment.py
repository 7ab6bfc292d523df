"""Training of the starter's recipe on one fold, and its metrics on the held-out data."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness.experiments import MetricTable
from benchmarks.starter.evaluation_sets import (
    compute_decision_rate,
    measure_evaluation_sets,
    read_evaluation_sets,
)
from benchmarks.starter.explanation_quality import measure_logit_drops
from benchmarks.starter.holdout_split import compute_fold_metrics
from benchmarks.starter.obfuscations import OBFUSCATIONS
from benchmarks.starter.training_data import load_fold, load_starter_vectors
from benchmarks.starter.word_substitution import measure_substitution_recall
from lexgan import Moderator
from lexgan.datasets.training_data import TrainingData
from lexgan.evaluation.metrics import compute_precision_recall_at_review_share
from lexgan.evaluation.predictions import Predictions, evaluate_model
from lexgan.evaluation.splits import SplitProtocol
from lexgan.inference.verdict import Verdict
from lexgan.model.artifact import Model
from lexgan.training.distillation_phase import DistillationPhase
from lexgan.training.job import TrainingJob, prepare_job
from lexgan.training.recipes import DEFAULT_RECIPE
from lexgan_workers.logging_config import configure_logging
from lexgan_workers.settings import load_settings
from lexgan_workers.training.ray_trainer import run_job

# The variants of the recipe. Each value is part of a cache file's name.
DEFAULT_VARIANT = "default"
TWO_WORKER_VARIANT = "two_workers"
NO_ADVERSARY_VARIANT = "no_adversary"

EVERYDAY_SUFFIXES = {
    "as written": "",
    "with a link": " https://t.co/x",
    "with a mention": " @sam",
    "with a hashtag": " #news",
}
NON_RUMOR_OBFUSCATION_NAME = "A whole non-rumor of the training data after"
REVIEW_SHARE = 0.02
RUMOR_PREVALENCE = 0.01


def run_fold_experiment(
    cache_directory: Path,
    data_directory: Path,
    variant: str,
    event_count: int,
    protocol: SplitProtocol,
    seed: int,
    fold_index: int,
) -> MetricTable:
    """Train `variant` of the recipe on one fold, and return the rows of `compute_fold_metrics`.

    It adds rows for everyday tweets, the review share, evasion, `evidence` and the evaluation sets.
    """
    fold = load_fold(data_directory, cache_directory, event_count, protocol, seed, fold_index)
    model_directory = get_fold_model_directory(cache_directory, event_count, protocol, seed, fold_index)
    model = _load_or_train_model(model_directory, variant, fold.training, seed)
    predictions = evaluate_model(model, fold.test)
    metrics = compute_fold_metrics(fold.test, predictions.predicted_labels, predictions.probabilities[:, 1])

    moderator = Moderator(model)
    everyday_texts = [example.text for example in fold.everyday.labelled]
    rumor_verdicts = moderator.moderate(_select_texts(fold.test, is_rumor=True))
    flagged_verdicts = [verdict for verdict in rumor_verdicts if verdict.decision == "flagged"]
    metrics |= {
        "rumors": {
            "diverted": compute_decision_rate(rumor_verdicts, "anomalous"),
            "flagged": compute_decision_rate(rumor_verdicts, "flagged"),
        },
        "budget": _measure_review_share(moderator, predictions, everyday_texts),
        "everyday": _measure_everyday_rates(moderator, everyday_texts),
        "obfuscated": _measure_obfuscation_detection(
            moderator, flagged_verdicts, fold.training, Random(seed)
        ),
        "substituted": measure_substitution_recall(moderator, rumor_verdicts, data_directory),
        "explanation": measure_logit_drops(model, flagged_verdicts, Random(seed)),
    }
    return metrics | measure_evaluation_sets(moderator, read_evaluation_sets(data_directory))


def get_fold_model_directory(
    cache_directory: Path, event_count: int, protocol: SplitProtocol, seed: int, fold_index: int
) -> Path:
    return cache_directory / f"model-{event_count}-{protocol}-{seed}-{fold_index}"


def _load_or_train_model(
    model_directory: Path, variant: str, training_data: TrainingData, seed: int
) -> Model:
    """Return the model of `variant`. That of the default variant is kept in `model_directory`.

    Training skips the last phase, which trains only D_explain and affects no decision.
    """
    if variant == DEFAULT_VARIANT and model_directory.exists():
        return Model.load(model_directory)
    phases = DEFAULT_RECIPE.phases[:-1]
    if variant == NO_ADVERSARY_VARIANT:
        phases = (partial(DistillationPhase, edited_loss_weight=0), *phases[1:])
    job = prepare_job(replace(DEFAULT_RECIPE, phases=phases), training_data, load_starter_vectors(), seed)
    model = _train_on_two_workers(job) if variant == TWO_WORKER_VARIANT else job.train_in_process()
    if variant == DEFAULT_VARIANT:
        model.save(model_directory)
    return model


def _train_on_two_workers(job: TrainingJob) -> Model:
    configure_logging(load_settings())
    with TemporaryDirectory() as checkpoint_directory:
        final_state = run_job(job, worker_count=2, device="cpu", checkpoint_location=checkpoint_directory)
    return job.build_model(final_state)


def _select_texts(data: TrainingData, is_rumor: bool) -> list[str]:
    return [
        example.text for example, label in zip(data.labelled, data.labels, strict=True) if label == is_rumor
    ]


def _measure_review_share(
    moderator: Moderator, predictions: Predictions, everyday_texts: list[str]
) -> dict[str, float]:
    """Return the precision and recall at `REVIEW_SHARE`, with `everyday_texts` as additional non-rumors."""
    everyday_scores = [verdict.rumor_score or 0 for verdict in moderator.moderate(everyday_texts)]
    scores = np.r_[predictions.probabilities[:, 1], everyday_scores]
    true_labels = np.pad(predictions.true_labels, (0, len(everyday_texts)))
    precision, recall = compute_precision_recall_at_review_share(
        true_labels, scores, REVIEW_SHARE, RUMOR_PREVALENCE
    )
    return {"precision": precision, "recall": recall}


def _measure_everyday_rates(moderator: Moderator, everyday_texts: list[str]) -> dict[str, float]:
    """Return the flagged and anomalous rates of `everyday_texts` with each of `EVERYDAY_SUFFIXES`."""
    rates = {}
    for suffix_name, suffix in EVERYDAY_SUFFIXES.items():
        verdicts = moderator.moderate([text + suffix for text in everyday_texts])
        for decision in ("flagged", "anomalous"):
            rates[f"{decision} {suffix_name}"] = compute_decision_rate(verdicts, decision)
    return rates


def _measure_obfuscation_detection(
    moderator: Moderator, flagged_verdicts: list[Verdict], training_data: TrainingData, rng: Random
) -> dict[str, float]:
    """Return the fraction of `flagged_verdicts` that is still flagged or anomalous after each obfuscation."""
    non_rumor_texts = _select_texts(training_data, is_rumor=False)

    def append_non_rumor(text: str, rng: Random) -> str:
        return f"{text} {rng.choice(non_rumor_texts)}"

    obfuscations = OBFUSCATIONS | {NON_RUMOR_OBFUSCATION_NAME: append_non_rumor}
    detection_rates = {}
    for obfuscation_name, obfuscate in obfuscations.items():
        verdicts = moderator.moderate([obfuscate(verdict.text, rng) for verdict in flagged_verdicts])
        detection_rates[obfuscation_name] = 1 - compute_decision_rate(verdicts, "passed")
    return detection_rates
