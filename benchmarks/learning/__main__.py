"""Prints the tables on reviews and retraining. It needs the fold models of `python -m benchmarks.starter`.

python -m benchmarks.learning DATA
"""

import os
from functools import partial
from itertools import product
from pathlib import Path

import typer

from benchmarks.harness.experiments import ExperimentRunner, format_markdown_table
from benchmarks.learning import feedback_replay, retraining
from benchmarks.learning.macro_f1_change import format_macro_f1_change
from benchmarks.learning.paraphrases import build_paraphrase_table
from benchmarks.speed.event_folds import EVENT_COUNT


def build_retraining_table(runner: ExperimentRunner, seed_count: int) -> str:
    experiment = partial(retraining.run_retraining_experiment, runner.cache_directory)
    compared_rows = retraining.COMPARED_ROWS_BY_HEADING
    rows = []
    for variant, description in retraining.VARIANT_DESCRIPTIONS.items():
        seeds = range(1 if variant == "full-retraining" else seed_count)
        keys = list(product([variant], seeds, range(EVENT_COUNT)))
        results = runner.run_experiments(experiment, keys).values()
        promoted_count = sum(all(result["checks"].values()) for result in results)
        cells = [format_macro_f1_change(results, *row_names) for row_names in compared_rows.values()]
        rows.append([description, f"{promoted_count} of {len(results)}", *cells])
    return format_markdown_table("Retraining: macro-F1", ("Candidate", "Promoted", *compared_rows), rows)


def build_replay_table(runner: ExperimentRunner) -> str:
    experiment = partial(feedback_replay.run_replay_experiment, runner.cache_directory)
    keys = [("feedback-replay", fold_index) for fold_index in range(EVENT_COUNT)]
    results = runner.run_experiments(experiment, keys).values()
    return feedback_replay.format_replay_table(list(results))


def main(
    data: Path, seeds: int = 1, cache: Path = Path("runs/starter-folds"), processes: int = os.cpu_count() or 1
) -> None:
    runner = ExperimentRunner(data, cache, processes)
    print(build_retraining_table(runner, seeds))
    print(build_replay_table(runner))
    print(build_paraphrase_table(data))


if __name__ == "__main__":
    typer.run(main)
