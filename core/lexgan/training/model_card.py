"""The training report in a model directory: the metrics, the training curves and the model card."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from lexgan.evaluation.predictions import Predictions
from lexgan.model.artifact import CARD_FILE, CURVES_FILE, METRICS_FILE, Model, encode_indented_json
from lexgan.model.card import format_model_card
from lexgan.networks.batching import predict_in_batches
from lexgan.training.batching import Corpora, Corpus
from lexgan.training.job import TrainingJob
from lexgan.training.thresholds import compute_rumor_logits
from lexgan.training.trainer import EpochRecord

RUMOR_MODEL_LIMITATIONS = (
    "A rumor is an unverified claim, not a false one, and a confirmed news bulletin can look like one. "
    "Flags are for a person to review. The model suits the language and period of its training text."
)


def write_training_report(
    model_directory: Path, model: Model, job: TrainingJob, history: Sequence[EpochRecord], credit: str
) -> None:
    """Write the metrics, curves and card of `model`. `credit` becomes a paragraph of the card."""
    predictions = _predict_with_d_classify(model, job.untruncated_validation.labelled)
    validation_metrics = predictions.compute_metrics()
    text_counts = _count_texts(job.training)
    metrics = {
        "seed": job.seed,
        "trained_on": text_counts,
        "validation": validation_metrics,
        "history": history,
    }
    (model_directory / METRICS_FILE).write_bytes(encode_indented_json(metrics))
    _plot_training_curves(history).savefig(model_directory / CURVES_FILE, dpi=80)
    card = _format_training_card(model, job, text_counts, validation_metrics["macro_f1"], credit)
    (model_directory / CARD_FILE).write_text(card, encoding="utf-8")


def _predict_with_d_classify(model: Model, corpus: Corpus) -> Predictions:
    """Classify `corpus` without the gate, and without the story memory, which contains its posts."""
    classes = model.config.classes
    if len(classes) == 2:
        rumor_scores = compute_rumor_logits(model.networks, corpus).double().sigmoid().numpy()
        probabilities = np.c_[1 - rumor_scores, rumor_scores]
        decisions = model.thresholds.decide_batch(rumor_scores, anomaly_scores=np.zeros(len(corpus)))
        predicted_labels = decisions.flagged.astype(int)
    else:
        logits = predict_in_batches(model.networks.d_classify.compute_class_logits, corpus.sequences)
        probabilities = logits.softmax(1).numpy()
        predicted_labels = probabilities.argmax(1)
    return Predictions(classes, corpus.labels, predicted_labels, probabilities)


def _count_texts(corpora: Corpora) -> dict[str, int]:
    """Return the size of each non-empty corpus, under the key that metrics.json has for it."""
    text_counts = {
        "labelled": len(corpora.labelled),
        "everyday": len(corpora.everyday),
        "unlabelled": len(corpora.unlabelled),
        "anomalies": len(corpora.anomalies),
    }
    return {name: count for name, count in text_counts.items() if count}


def _format_training_card(
    model: Model, job: TrainingJob, text_counts: Mapping[str, int], macro_f1: float, credit: str
) -> str:
    text_summary = ", ".join(f"{count:,} {name}" for name, count in text_counts.items())
    validation_count = len(job.untruncated_validation.labelled)
    paragraphs = [
        f"Trained by the `{model.recipe}` recipe with seed {job.seed}, on these texts: {text_summary}. "
        f"Its classes are {', '.join(job.network_config.classes)}.",
        f"D_classify's macro-F1 is {macro_f1:.3f} on the {validation_count:,} validation examples. "
        "They selected its epoch and threshold and resemble the training text, so expect less on new data.",
    ]
    if job.memory:
        paragraphs.append(
            f"Its story memory holds the hashed words of {len(job.memory.entries):,} posts, in no order. "
            "Someone who has the model can recover the set of words of each post."
        )
    paragraphs.append(credit)
    if job.network_config.has_gate:
        paragraphs.append(RUMOR_MODEL_LIMITATIONS)
    return format_model_card(model.version, paragraphs)


def _plot_training_curves(history: Sequence[EpochRecord]) -> Figure:
    """Plot one column per phase, with its losses and rewards above its validation score."""
    phases = [(name, list(records)) for name, records in groupby(history, lambda record: record["phase"])]
    figure = Figure(figsize=(4 * len(phases), 6), layout="constrained")
    columns = figure.subplots(2, len(phases), squeeze=False).T
    for (phase_name, records), (metric_axes, score_axes) in zip(phases, columns, strict=True):
        epochs = [record["epoch"] for record in records]
        for metric_name in records[0]["readings"]:
            values = [record["readings"][metric_name] for record in records]
            metric_axes.plot(epochs, values, ".-", label=metric_name)
        metric_axes.set(title=phase_name)
        metric_axes.legend()
        score_axes.plot(epochs, [record["validation"] for record in records], "k.-")
        score_axes.set(xlabel="epoch", ylabel="validation score")
    return figure
