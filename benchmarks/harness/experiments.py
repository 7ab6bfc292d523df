"""Runs experiments in parallel, caches their metrics on disk, and formats them as Markdown."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from tabulate import tabulate

SEEDS = (0, 1, 2)

MetricTable = dict[str, dict[str, float]]  # row name -> column name -> value
ExperimentKey = tuple[str | int, ...]


@dataclass(frozen=True)
class ExperimentRunner:
    data_directory: Path
    cache_directory: Path
    process_count: int

    def run_experiments(
        self, experiment: Callable[..., MetricTable], keys: Sequence[ExperimentKey]
    ) -> dict[ExperimentKey, MetricTable]:
        """Call `experiment(data_directory, *key)` for each uncached key, with one torch thread each."""
        self.cache_directory.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(
            self.process_count, get_context("spawn"), initializer=torch.set_num_threads, initargs=(1,)
        ) as executor:
            results = executor.map(partial(self._load_or_run_experiment, experiment), keys)
            return dict(zip(keys, results, strict=True))

    def _load_or_run_experiment(
        self, experiment: Callable[..., MetricTable], key: ExperimentKey
    ) -> MetricTable:
        cache_path = self.cache_directory / f"{'-'.join(map(str, key))}.json"
        if not cache_path.exists():
            print(f"training {cache_path.stem}", file=sys.stderr, flush=True)
            cache_path.write_text(json.dumps(experiment(self.data_directory, *key)))
        metrics: MetricTable = json.loads(cache_path.read_text())
        return metrics


def format_mean_and_deviation(values: Sequence[float]) -> str:
    """Return the mean of `values`, with the standard deviation if there are several."""
    if not values:
        return ""
    deviation = f" ± {np.std(values, ddof=1):.3f}" if len(values) > 1 else ""
    return f"{np.mean(values):.4f}{deviation}"


def format_metric_over_seeds(tables: Iterable[MetricTable], row: str, column: str) -> str:
    return format_mean_and_deviation([table[row][column] for table in tables if column in table.get(row, {})])


def format_markdown_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return f"### {title}\n\n{tabulate(rows, header, tablefmt='github', disable_numparse=True)}\n"
