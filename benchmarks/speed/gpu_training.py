"""Compares training on a GPU with one core of the same machine, by time and by accuracy. It needs no Ray.

python -m benchmarks.speed.gpu_training DATA [--seeds 3] [--processes 5]
"""

import time
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import torch
import typer

from benchmarks.harness.experiments import ExperimentRunner, MetricTable, format_markdown_table
from benchmarks.speed.event_folds import EVENT_COUNT, format_fold_average
from benchmarks.starter.evaluation_sets import SNOPES_CORPUS, measure_evaluation_sets, read_evaluation_sets
from benchmarks.starter.holdout_split import compute_fold_metrics
from benchmarks.starter.training_data import load_fold, load_starter_data, load_starter_vectors
from lexgan import Moderator
from lexgan.evaluation.predictions import evaluate_model
from lexgan.networks.discriminators import RUMOR_LABEL
from lexgan.training.distributed import DistributedContext
from lexgan.training.job import TrainingJob, prepare_job
from lexgan.training.recipes import DEFAULT_RECIPE
from lexgan.training.trainer import TrainingState, run_phases

METRIC_KEYS_BY_HEADING = {
    "Macro-F1": ("whole", "macro_f1"),
    "AUROC": ("whole", "auroc"),
    "Snopes-checked tweets flagged": (SNOPES_CORPUS, "flagged"),
}


def run_timed_phases(job: TrainingJob, torch_device: str) -> tuple[TrainingState, dict[str, float]]:
    """Train `job`, and return the final state and the seconds of each phase."""
    seconds_by_phase: dict[str, float] = defaultdict(float)
    start_time = time.perf_counter()
    context = job.create_context(DistributedContext(torch.device(torch_device)))
    with torch.device(torch_device):
        for state in run_phases(context, job.recipe.phases):
            end_time = time.perf_counter()
            seconds_by_phase[state.history[-1]["phase"]] += end_time - start_time
            start_time = end_time
    return state, seconds_by_phase


def measure_starter_build(data_directory: Path, cache_directory: Path) -> str:
    """Time the steps of `make starter` on the GPU, in this process. The teacher must not be cached."""
    start_time = time.perf_counter()
    training_data = load_starter_data(data_directory, cache_directory)
    teacher_seconds = time.perf_counter() - start_time
    job = prepare_job(DEFAULT_RECIPE, training_data, load_starter_vectors(), seed=0)
    state, seconds_by_phase = run_timed_phases(job, "cuda")
    job.build_model(state)
    return (
        f"The starter takes {time.perf_counter() - start_time:.0f} s: {teacher_seconds:.0f} s for reading "
        f"and the teacher, and {sum(seconds_by_phase.values()):.0f} s for the phases."
    )


def run_device_experiment(
    cache_directory: Path, data_directory: Path, torch_device: str, seed: int, fold_index: int
) -> MetricTable:
    """Train the starter's recipe on one PHEME-5 fold, and return its duration and held-out metrics."""
    fold = load_fold(data_directory, cache_directory, EVENT_COUNT, "event", seed, fold_index)
    job = prepare_job(DEFAULT_RECIPE, fold.training, load_starter_vectors(), seed)
    state, seconds_by_phase = run_timed_phases(job, torch_device)
    model = job.build_model(state)
    predictions = evaluate_model(model, fold.test)
    rumor_scores = predictions.probabilities[:, RUMOR_LABEL]
    return {
        "seconds": seconds_by_phase | {"All phases": sum(seconds_by_phase.values())},
        **compute_fold_metrics(fold.test, predictions.predicted_labels, rumor_scores),
        **measure_evaluation_sets(Moderator(model), read_evaluation_sets(data_directory)),
    }


def build_device_table(
    data_directory: Path, cache_directory: Path, seed_count: int, cpu_process_count: int
) -> str:
    """Tabulate the mean duration and accuracy of the folds on each device. The GPU trains one at a time."""
    experiment = partial(run_device_experiment, cache_directory)
    rows = []
    for torch_device, process_count in {"cpu": cpu_process_count, "cuda": 1}.items():
        runner = ExperimentRunner(data_directory, cache_directory, process_count)
        keys = list(product([torch_device], range(seed_count), range(EVENT_COUNT)))
        fold_tables = list(runner.run_experiments(experiment, keys).values())
        phase_names = fold_tables[0]["seconds"]
        durations = [fmean(table["seconds"][name] for table in fold_tables) for name in phase_names]
        metrics = [format_fold_average(fold_tables, *key) for key in METRIC_KEYS_BY_HEADING.values()]
        rows.append([torch_device, *(f"{seconds:.1f} s" for seconds in durations), *metrics])
    header = ("Device", *phase_names, *METRIC_KEYS_BY_HEADING)
    return format_markdown_table("Training for unseen events", header, rows)


def main(data: Path, seeds: int = 3, processes: int = 5) -> None:
    print(torch.cuda.get_device_name())
    with TemporaryDirectory() as cache_directory:
        print(measure_starter_build(data, Path(cache_directory)), flush=True)
        print(build_device_table(data, Path(cache_directory), seeds, processes))


if __name__ == "__main__":
    typer.run(main)
