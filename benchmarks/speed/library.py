"""Times `Moderator.moderate` on one core, interleaved with another commit and with the peers.

python -m benchmarks.speed.library DATA [--baseline CHECKOUT] [--peers]
"""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import typer

from benchmarks.harness.checkouts import (
    BASELINE_NAME,
    CURRENT_NAME,
    BaselineOption,
    DataArgument,
    build_checkout_variables,
    list_checkouts,
    pin_to_one_core,
)
from benchmarks.harness.experiments import format_markdown_table
from benchmarks.harness.input_data import CLAIMS_FILE_NAME, read_breaking_news, read_ordinary_feed
from benchmarks.harness.services import REPOSITORY_ROOT
from benchmarks.harness.timing import ROUND_COUNT, Timer, run_interleaved_timers, time_scorer
from benchmarks.speed import moderator_process
from benchmarks.speed.event_folds import EVENT_COUNT

LARGE_BATCH_SIZE = 4000
SMALL_BATCH_SIZE = 64
LARGE_BATCH_POST_COUNT = 120_000
SMALL_BATCH_POST_COUNT = 20_000
UNBATCHED_POST_COUNT = 5000
WARM_UP_POST_COUNT = 2000
FEED_WORKLOAD = f"The feed, {LARGE_BATCH_SIZE:,} a call"

type Table = dict[str, dict[str, float]]  # workload name -> classifier name -> value


class ModeratorProcess:
    """A child process with the `Moderator` of `checkout`. It counts the posts that it scores and flags."""

    def __init__(self, checkout: Path, *claims_paths: Path) -> None:
        self.post_count = 0
        self.flagged_count = 0
        self._process = subprocess.Popen(
            [sys.executable, "-P", moderator_process.__file__, *claims_paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | build_checkout_variables(checkout),
            text=True,
        )

    def time_texts(self, texts: Sequence[str], batch_size: int) -> float:
        assert self._process.stdin and self._process.stdout
        print(json.dumps([texts, batch_size]), file=self._process.stdin, flush=True)
        seconds, flagged_count = json.loads(self._process.stdout.readline())
        self.post_count += len(texts)
        self.flagged_count += flagged_count
        return float(seconds)

    def pop_flagged_rate(self) -> float:
        """Return the fraction of posts that were flagged since the last call."""
        flagged_rate = self.flagged_count / self.post_count
        self.post_count = self.flagged_count = 0
        return flagged_rate

    def close(self) -> None:
        self._process.communicate()


def fit_peer_timers(data_directory: Path) -> dict[str, Timer]:
    # These need the `peers` extra, which only `--peers` requires.
    from benchmarks.papers.rumor_experiment import load_pheme
    from benchmarks.peer_classifiers import PEER_TRAINERS

    pheme = load_pheme(data_directory, EVENT_COUNT)
    texts = [example.text for example in pheme.labelled]
    return {name: partial(time_scorer, fit(texts, pheme.labels)) for name, fit in PEER_TRAINERS.items()}


def measure_workloads(data_directory: Path, baseline: Path | None, peers: bool) -> tuple[Table, Table]:
    """Return the microseconds per post and the flagged rates. No workload repeats another's texts."""
    pin_to_one_core()
    feed_texts = read_ordinary_feed(data_directory)
    news_texts = read_breaking_news(data_directory)

    def take_feed_texts(count: int) -> list[str]:
        return [feed_texts.pop() for _ in range(count)]

    workloads = {
        "Warm-up": (take_feed_texts(WARM_UP_POST_COUNT), SMALL_BATCH_SIZE),
        FEED_WORKLOAD: (take_feed_texts(LARGE_BATCH_POST_COUNT), LARGE_BATCH_SIZE),
        f"{SMALL_BATCH_SIZE} a call": (take_feed_texts(SMALL_BATCH_POST_COUNT), SMALL_BATCH_SIZE),
        "One a call": (take_feed_texts(UNBATCHED_POST_COUNT), 1),
        "Breaking news": (news_texts, len(news_texts) // ROUND_COUNT),
    }
    arguments_by_name = {name: [checkout] for name, checkout in list_checkouts(baseline).items()}
    arguments_by_name[f"{CURRENT_NAME} with claims"] = [REPOSITORY_ROOT, data_directory / CLAIMS_FILE_NAME]
    microseconds: Table = {}
    flagged_rates: Table = {}
    with ExitStack() as exit_stack:
        processes = {
            name: exit_stack.enter_context(closing(ModeratorProcess(*arguments)))
            for name, arguments in arguments_by_name.items()
        }
        timers: dict[str, Timer] = {name: process.time_texts for name, process in processes.items()}
        timers |= fit_peer_timers(data_directory) if peers else {}
        for workload, (texts, batch_size) in workloads.items():
            microseconds[workload] = run_interleaved_timers(timers, texts, batch_size)
            flagged_rates[workload] = {
                name: process.pop_flagged_rate() for name, process in processes.items()
            }
    del microseconds["Warm-up"], flagged_rates["Warm-up"]
    return microseconds, flagged_rates


def format_table(title: str, table: Table, format_spec: str) -> str:
    rows = [
        [name, *(format(column[name], format_spec) for column in table.values())]
        for name in table[FEED_WORKLOAD]
    ]
    return format_markdown_table(title, ("Classifier", *table), rows)


def main(data_directory: DataArgument, baseline: BaselineOption = None, peers: bool = False) -> None:
    microseconds, flagged_rates = measure_workloads(data_directory, baseline, peers)
    print(format_table("Microseconds a post", microseconds, ",.1f"))
    if baseline:
        speedups = {
            workload: {name: column[BASELINE_NAME] / value for name, value in column.items()}
            for workload, column in microseconds.items()
        }
        print(format_table("Speed, as a multiple of the baseline's", speedups, ".2f"))
    print(format_table("Posts flagged", flagged_rates, ".1%"))


if __name__ == "__main__":
    typer.run(main)
