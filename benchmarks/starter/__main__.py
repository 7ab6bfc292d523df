"""Print the tables of the starter's model card as Markdown, and run any experiment that is not cached.

python -m benchmarks.starter DATA [--seeds 3] [--table NAME]...
"""

import os
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import typer

from benchmarks.harness.experiments import (
    SEEDS,
    ExperimentRunner,
    MetricTable,
    format_markdown_table,
    format_mean_and_deviation,
)
from benchmarks.starter.corpus_folds import CORPORA, MODEL_LABELS, run_corpus_experiment
from benchmarks.starter.custom_dataset import build_custom_dataset_table
from benchmarks.starter.evaluation_sets import SNOPES_CORPUS, measure_evaluation_sets, read_evaluation_sets
from benchmarks.starter.explanation_quality import DELETED_WORD_COUNT, measure_suspicion_aurocs
from benchmarks.starter.fold_experiment import (
    DEFAULT_VARIANT,
    EVERYDAY_SUFFIXES,
    NO_ADVERSARY_VARIANT,
    NON_RUMOR_OBFUSCATION_NAME,
    REVIEW_SHARE,
    RUMOR_PREVALENCE,
    run_fold_experiment,
)
from benchmarks.starter.identity_bias import build_identity_bias_table
from benchmarks.starter.obfuscations import OBFUSCATIONS
from benchmarks.starter.word_substitution import MAX_SUBSTITUTION_COUNT
from lexgan import Moderator
from lexgan.evaluation.splits import SplitProtocol

FoldResults = list[list[MetricTable]]  # indexed by seed, then by fold

EVENT_COUNT = 5
PROTOCOL_LABELS: dict[SplitProtocol, str] = {"event": "Unseen event", "random": "Random tenth"}
EVALUATION_COLUMNS = {
    "flagged": "Flagged",
    "rumors flagged": "Rumors flagged",
    "non-rumors flagged": "Non-rumors flagged",
    "diverted": "Diverted",
    "marked": "Flags with a marked word",
}
ABLATION_LABELS = {
    DEFAULT_VARIANT: "Full recipe",
    NO_ADVERSARY_VARIANT: "No adversarial training",
}
ABLATION_METRICS = {
    "Macro-F1": ("whole", "macro_f1"),
    "Snopes flagged": (SNOPES_CORPUS, "flagged"),
    "Harmful AUROC": ("checkthat_harmful", "auroc"),
    "Rumors flagged": ("substituted", "0"),
    **{f"After {count}": ("substituted", str(count)) for count in range(1, MAX_SUBSTITUTION_COUNT + 1)},
}
# The keys are the (row, column) of a metric from `run_fold_experiment`.
FOLD_METRIC_LABELS = {
    ("whole", "macro_f1"): "Macro-F1",
    ("untouched", "macro_f1"): "Macro-F1 on the holdout half",
    **{("everyday", f"flagged {name}"): f"Everyday tweets flagged, {name}" for name in EVERYDAY_SUFFIXES},
    ("everyday", "anomalous as written"): "Everyday tweets diverted",
    ("rumors", "diverted"): "Rumors diverted",
    ("rumors", "flagged"): "Rumors flagged",
    ("budget", "precision"): f"Precision at {REVIEW_SHARE:.0%} review share, {RUMOR_PREVALENCE:.0%} rumors",
    ("budget", "recall"): f"Recall at {REVIEW_SHARE:.0%} review share, {RUMOR_PREVALENCE:.0%} rumors",
    ("explanation", "top"): f"Logit drop: top {DELETED_WORD_COUNT} words by `evidence` deleted",
    ("explanation", "best"): f"Logit drop: top {DELETED_WORD_COUNT} words by leave-one-out deleted",
    ("explanation", "random"): f"Logit drop: {DELETED_WORD_COUNT} random words deleted",
    **{
        ("obfuscated", name): f"Detected: {name[0].lower()}{name[1:]}"
        for name in (*OBFUSCATIONS, NON_RUMOR_OBFUSCATION_NAME)
    },
}


def main(
    data: Path,
    cache: Path = Path("runs/starter-folds"),
    processes: int = os.cpu_count() or 1,
    seeds: int = 1,
    table: list[str] | None = None,
) -> None:
    runner = ExperimentRunner(data, cache, processes)
    table_builders: dict[str, Callable[[], str]] = {
        "sets": partial(_build_evaluation_table, data),
        "corpora": partial(_build_corpus_table, runner),
        "pheme": partial(_build_fold_metric_table, runner, SEEDS[:seeds]),
        "ablations": partial(_build_ablation_table, runner, SEEDS[:seeds]),
        "custom": partial(build_custom_dataset_table, runner),
        "identity": build_identity_bias_table,
    }
    for table_name in table or table_builders:
        print(table_builders[table_name](), flush=True)


def _run_folds(
    runner: ExperimentRunner, variant: str, protocol: SplitProtocol, seeds: Sequence[int]
) -> FoldResults:
    """Run every fold of `protocol` on PHEME-5 for each of `seeds`."""
    fold_count = EVENT_COUNT if protocol == "event" else 1
    keys_by_seed = [
        [(variant, EVENT_COUNT, protocol, seed, fold_index) for fold_index in range(fold_count)]
        for seed in seeds
    ]
    experiment = partial(run_fold_experiment, runner.cache_directory)
    results = runner.run_experiments(experiment, [key for keys in keys_by_seed for key in keys])
    return [[results[key] for key in keys] for keys in keys_by_seed]


def _format_weighted_metric(results: FoldResults, row: str, column: str) -> str:
    """Average a metric over each seed's folds, weighted by fold size, and format it over the seeds."""
    fold_sizes = [[fold["whole"]["examples"] for fold in folds] for folds in results]
    values = [[fold[row][column] for fold in folds] for folds in results]
    return format_mean_and_deviation(np.average(values, axis=1, weights=fold_sizes).tolist())


def _build_evaluation_table(data_directory: Path) -> str:
    """Evaluate the shipped starter model."""
    moderator = Moderator.load()
    sets = read_evaluation_sets(data_directory)
    rows = []
    for name, metrics in measure_evaluation_sets(moderator, sets).items():
        suspicion_aurocs = measure_suspicion_aurocs(
            moderator.model, [example.text for example in sets[name]], 0
        )
        rates = [f"{metrics[column]:.1%}" if column in metrics else "" for column in EVALUATION_COLUMNS]
        auroc = f"{metrics['auroc']:.3f}" if "auroc" in metrics else ""
        suspicion_cells = [f"{value:.3f}" for value in suspicion_aurocs.values()]
        rows.append([name, f"{metrics['posts']:,}", auroc, *rates, *suspicion_cells])
    header = (
        "Set",
        "Posts",
        "AUROC",
        *EVALUATION_COLUMNS.values(),
        "`suspicion`, DistilBERT",
        "`suspicion`, random",
    )
    return format_markdown_table("Held-out sets", header, rows)


def _build_corpus_table(runner: ExperimentRunner) -> str:
    results = runner.run_experiments(run_corpus_experiment, list(product(MODEL_LABELS, CORPORA)))
    rows = []
    for model_name, label in MODEL_LABELS.items():
        aurocs = [results[model_name, corpus]["whole"]["auroc"] for corpus in CORPORA]
        rows.append([label, *(f"{auroc:.3f}" for auroc in (*aurocs, np.mean(aurocs)))])
    return format_markdown_table("Leave one corpus out", ("Model", *CORPORA, "Mean"), rows)


def _build_fold_metric_table(runner: ExperimentRunner, seeds: Sequence[int]) -> str:
    columns = [_run_folds(runner, DEFAULT_VARIANT, protocol, seeds) for protocol in PROTOCOL_LABELS]
    rows = [
        [metric_label, *(_format_weighted_metric(results, row, column) for results in columns)]
        for (row, column), metric_label in FOLD_METRIC_LABELS.items()
    ]
    return format_markdown_table("PHEME-5", ("Metric", *PROTOCOL_LABELS.values()), rows)


def _build_ablation_table(runner: ExperimentRunner, seeds: Sequence[int]) -> str:
    rows = []
    for variant, label in ABLATION_LABELS.items():
        results = _run_folds(runner, variant, "event", seeds)
        rows.append([label, *(_format_weighted_metric(results, *key) for key in ABLATION_METRICS.values())])
    return format_markdown_table("Ablations", ("Variant", *ABLATION_METRICS), rows)


if __name__ == "__main__":
    typer.run(main)
