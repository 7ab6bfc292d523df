"""Compares `lexgan train` on one and two single-threaded workers, by time or by accuracy.

python -m benchmarks.speed.training DATA [--rounds 3] [--accuracy]
"""

import json
import os
import subprocess
import time
from datetime import datetime
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import typer

from benchmarks.harness.experiments import SEEDS, ExperimentRunner, format_markdown_table
from benchmarks.harness.input_data import read_ordinary_feed
from benchmarks.harness.services import LEXGAN_COMMAND
from benchmarks.speed.event_folds import EVENT_COUNT, format_fold_average
from benchmarks.starter.fold_experiment import run_fold_experiment
from lexgan.datasets import read_examples

LARGE_EXAMPLE_COUNT = 32_000
CPU_COUNT = 2  # shared by the workers of concurrent folds
VARIANT_BY_WORKER_COUNT = {1: "default", 2: "two_workers"}
METRIC_KEYS_BY_HEADING = {
    "Macro-F1": ("whole", "macro_f1"),
    "AUROC": ("whole", "auroc"),
    "Everyday tweets flagged": ("everyday", "flagged as written"),
    "Rumors diverted": ("rumors", "diverted"),
}
DURATION_HEADINGS = ("Whole command", "Epochs after the first")


class TrainingDuration(NamedTuple):
    """The durations that `DURATION_HEADINGS` names, in the same order."""

    command_seconds: float
    later_epochs_seconds: float  # from the end of the first epoch to the end of the last


def measure_training_duration(examples_path: Path, worker_count: int) -> TrainingDuration:
    """Run `lexgan train` on `examples_path`, with one thread per worker."""
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with TemporaryDirectory() as directory:
        options = [f"--out={directory}/model", f"--workers={worker_count}", "--device=cpu"]
        command = [*LEXGAN_COMMAND, "train", str(examples_path), *options]
        start_time = time.perf_counter()
        process = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        command_seconds = time.perf_counter() - start_time
    epoch_events = [json.loads(line) for line in process.stderr.splitlines() if '"epoch_finished"' in line]
    epoch_end_times = [datetime.fromisoformat(event["timestamp"]) for event in epoch_events]
    return TrainingDuration(command_seconds, (epoch_end_times[-1] - epoch_end_times[0]).total_seconds())


def write_large_dataset(data_directory: Path, output_path: Path) -> None:
    """Write PHEME, padded to `LARGE_EXAMPLE_COUNT` examples with posts of the feed as non-rumors."""
    pheme_examples = read_examples(data_directory / "pheme.jsonl")
    padding_texts = read_ordinary_feed(data_directory)[: LARGE_EXAMPLE_COUNT - len(pheme_examples)]
    records = [{"text": example.text, "label": example.label} for example in pheme_examples]
    records += [{"text": text, "label": "non-rumor"} for text in padding_texts]
    output_path.write_text("\n".join(map(json.dumps, records)))


def measure_speedup_cells(examples_path: Path, round_count: int) -> list[str]:
    """Train with one worker and with two in turn, and return a cell for each of `DURATION_HEADINGS`."""
    rounds = [
        (measure_training_duration(examples_path, 1), measure_training_duration(examples_path, 2))
        for _ in range(round_count)
    ]
    cells = []
    for index in range(len(DURATION_HEADINGS)):
        baseline_seconds = median(one_worker[index] for one_worker, _ in rounds)
        parallel_seconds = median(two_workers[index] for _, two_workers in rounds)
        speedups = ", ".join(
            f"{one_worker[index] / two_workers[index]:.2f}" for one_worker, two_workers in rounds
        )
        cells.append(f"{baseline_seconds:.0f} s and {parallel_seconds:.0f} s ({speedups} times)")
    return cells


def build_speed_table(data_directory: Path, round_count: int) -> str:
    with TemporaryDirectory() as directory:
        large_path = Path(directory) / "large.jsonl"
        write_large_dataset(data_directory, large_path)
        paths_by_name = {
            "PHEME": data_directory / "pheme.jsonl",
            f"{LARGE_EXAMPLE_COUNT:,} posts": large_path,
        }
        rows = [[name, *measure_speedup_cells(path, round_count)] for name, path in paths_by_name.items()]
    return format_markdown_table("One and two workers", ("Input", *DURATION_HEADINGS), rows)


def build_accuracy_table(data_directory: Path, cache_directory: Path) -> str:
    """Train the starter's recipe on each PHEME-5 fold, and tabulate its metrics on the unseen events."""
    experiment = partial(run_fold_experiment, cache_directory)
    rows = []
    for worker_count, variant in VARIANT_BY_WORKER_COUNT.items():
        runner = ExperimentRunner(data_directory, cache_directory, process_count=CPU_COUNT // worker_count)
        keys = [
            (variant, EVENT_COUNT, "event", seed, fold_index)
            for seed, fold_index in product(SEEDS, range(EVENT_COUNT))
        ]
        fold_tables = list(runner.run_experiments(experiment, keys).values())
        cells = [
            format_fold_average(fold_tables, *metric_key) for metric_key in METRIC_KEYS_BY_HEADING.values()
        ]
        rows.append([str(worker_count), *cells])
    return format_markdown_table("Unseen events", ("Workers", *METRIC_KEYS_BY_HEADING), rows)


def main(
    data: Path, rounds: int = 3, accuracy: bool = False, cache: Path = Path("runs/starter-folds")
) -> None:
    print(build_accuracy_table(data, cache) if accuracy else build_speed_table(data, rounds))


if __name__ == "__main__":
    typer.run(main)
