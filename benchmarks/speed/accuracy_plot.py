"""Plots the speed of lexgan and its peers against their accuracy. It trains each on five folds.

python -m benchmarks.speed.accuracy_plot DATA docs/speed.png
"""

from functools import partial
from pathlib import Path

import typer
from matplotlib.figure import Figure

from benchmarks.harness.checkouts import CURRENT_NAME, DataArgument
from benchmarks.harness.experiments import ExperimentKey, ExperimentRunner, MetricTable
from benchmarks.papers.rumor_experiment import load_pheme
from benchmarks.peer_classifiers import PEER_TRAINERS
from benchmarks.speed.event_folds import EVENT_COUNT, average_over_folds
from benchmarks.speed.library import FEED_WORKLOAD, measure_workloads
from benchmarks.starter.baselines import run_baseline_experiment
from benchmarks.starter.fold_experiment import run_fold_experiment
from benchmarks.starter.holdout_split import compute_fold_metrics
from lexgan.evaluation.splits import create_folds

SEED = 0
# The peers whose accuracy `benchmarks.starter` also measures, and their names there.
STARTER_BASELINE_BY_PEER = {"MiniLM, int8": "minilm", "TF-IDF": "tfidf"}


def run_peer_experiment(data_directory: Path, peer_name: str, fold_index: int) -> MetricTable:
    """Train `peer_name` on one PHEME-5 fold, and return its metrics on the unseen event."""
    pheme = load_pheme(data_directory, EVENT_COUNT)
    fold = create_folds("event", pheme.labelled, pheme.labels, SEED)[fold_index]
    training_data = pheme.select_rows(fold.train_indices)
    test_data = pheme.select_rows(fold.test_indices)
    training_texts = [example.text for example in training_data.labelled]
    score_texts = PEER_TRAINERS[peer_name](training_texts, training_data.labels)
    scores = score_texts([example.text for example in test_data.labelled])
    return compute_fold_metrics(test_data, scores > 0, scores)


def measure_macro_f1(runner: ExperimentRunner, classifier_name: str) -> float:
    """Return the macro-F1 on PHEME-5's unseen events with `SEED`, as in the starter's model card.

    MiniLM is evaluated after fine-tuning and before quantisation.
    """
    if classifier_name == CURRENT_NAME:
        experiment = partial(run_fold_experiment, runner.cache_directory)
        results = runner.run_experiments(experiment, _build_starter_keys("default"))
    elif baseline := STARTER_BASELINE_BY_PEER.get(classifier_name):
        results = runner.run_experiments(run_baseline_experiment, _build_starter_keys(baseline))
    else:
        keys = [(classifier_name, fold_index) for fold_index in range(EVENT_COUNT)]
        results = runner.run_experiments(run_peer_experiment, keys)
    return average_over_folds(list(results.values()), "whole", "macro_f1")


def _build_starter_keys(variant: str) -> list[ExperimentKey]:
    return [(variant, EVENT_COUNT, "event", SEED, fold_index) for fold_index in range(EVENT_COUNT)]


def plot_speed_against_accuracy(
    timings: dict[str, float], macro_f1_scores: dict[str, float], output_path: Path
) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, macro_f1 in macro_f1_scores.items():
        point = (1e6 / timings[name], macro_f1)
        axes.plot(*point, "o", color="#c2410c" if name == CURRENT_NAME else "#555", markersize=9)
        axes.annotate(name, point, (0, 9), textcoords="offset points", ha="center")
    axes.set(xscale="log", xlabel="Posts a second on one core", ylabel="Macro-F1 on an unseen event")
    axes.margins(0.12)
    axes.grid(alpha=0.3)
    figure.savefig(output_path, dpi=100)


def main(data_directory: DataArgument, picture: Path, cache: Path = Path("runs/starter-folds")) -> None:
    runner = ExperimentRunner(data_directory, cache, process_count=1)
    macro_f1_scores = {name: measure_macro_f1(runner, name) for name in (CURRENT_NAME, *PEER_TRAINERS)}
    for name, macro_f1 in macro_f1_scores.items():
        print(f"{name}: macro-F1 {macro_f1:.3f}")
    timings, _ = measure_workloads(data_directory, baseline=None, peers=True)
    plot_speed_against_accuracy(timings[FEED_WORKLOAD], macro_f1_scores, picture)


if __name__ == "__main__":
    typer.run(main)
