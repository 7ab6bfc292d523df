"""Averages the metrics of PHEME-5's leave-one-event-out folds, weighted by fold size."""

from collections.abc import Sequence
from itertools import batched

import numpy as np

from benchmarks.harness.experiments import MetricTable, format_mean_and_deviation

EVENT_COUNT = 5  # each event is the test set of one fold


def average_over_folds(fold_tables: Sequence[MetricTable], row: str, column: str) -> float:
    """Return the mean of one metric over `fold_tables`, weighted by each fold's number of test examples."""
    fold_sizes = [table["whole"]["examples"] for table in fold_tables]
    return float(np.average([table[row][column] for table in fold_tables], weights=fold_sizes))


def format_fold_average(fold_tables: Sequence[MetricTable], row: str, column: str) -> str:
    """Format the mean and deviation over seeds. `fold_tables` is ordered by seed, then by fold."""
    tables_by_seed = batched(fold_tables, EVENT_COUNT, strict=True)
    return format_mean_and_deviation([average_over_folds(tables, row, column) for tables in tables_by_seed])
