"""Formats the effect of a change on macro-F1."""

from collections.abc import Iterable

import numpy as np

from benchmarks.harness.experiments import MetricTable


def format_macro_f1_change(results: Iterable[MetricTable], before_row: str, after_row: str) -> str:
    """Format the change from `before_row` to `after_row`, as unweighted means over events and seeds."""
    score_pairs = [(result[before_row]["macro_f1"], result[after_row]["macro_f1"]) for result in results]
    mean_before, mean_after = np.mean(score_pairs, axis=0)
    return f"{mean_before:.3f} to {mean_after:.3f} ({mean_after - mean_before:+.3f})"
