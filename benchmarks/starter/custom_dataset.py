"""`lexgan train` on data sets that have only text and labels, compared with TF-IDF."""

import csv
import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.harness.experiments import ExperimentRunner, MetricTable, format_markdown_table
from benchmarks.papers.baselines import fit_tfidf_classifier
from lexgan.datasets import read_examples
from lexgan.evaluation.metrics import compute_macro_f1

DATASET_DESCRIPTIONS = {
    "tweets": "PHEME without events, plus everyday tweets as non-rumors",
    "reviews": "300-word movie reviews: negative or positive",
}
MAX_TRAINING_ROW_COUNT = 10_000
TEST_FRACTION = 0.2
EVERYDAY_TWEET_STRIDE = 12  # selects about as many everyday tweets as PHEME has posts
LEXGAN_EXECUTABLE = Path(sys.executable).with_name("lexgan")


class LabelledText(NamedTuple):
    text: str
    is_fake: bool


def build_custom_dataset_table(runner: ExperimentRunner) -> str:
    """Return a Markdown table with a row for each data set. They are timed, so they run one at a time."""
    serial_runner = replace(runner, process_count=1)
    keys = [("own", dataset_name) for dataset_name in DATASET_DESCRIPTIONS]
    results = serial_runner.run_experiments(run_custom_dataset_experiment, keys)
    rows = []
    for key, description in zip(keys, DATASET_DESCRIPTIONS.values(), strict=True):
        metrics = results[key]["own"]
        rows.append(
            [
                description,
                f"{metrics['rows']:,}",
                f"{metrics['seconds']:.0f}",
                f"{metrics['lexgan']:.4f}",
                f"{metrics['tfidf']:.4f}",
            ]
        )
    header = ("Data", "Training rows", "Seconds", "Macro-F1", "TF-IDF macro-F1")
    return format_markdown_table("Other data", header, rows)


def run_custom_dataset_experiment(
    data_directory: Path, _experiment_name: str, dataset_name: str
) -> MetricTable:
    """Return the training time, and the macro-F1 of lexgan and TF-IDF, on a random split of a data set."""
    rows = _read_dataset(data_directory, dataset_name)
    Random(0).shuffle(rows)
    test_row_count = round(len(rows) * TEST_FRACTION)
    test_rows = rows[:test_row_count]
    train_rows = rows[test_row_count : test_row_count + MAX_TRAINING_ROW_COUNT]
    with TemporaryDirectory() as work_directory:
        _write_csv(Path(work_directory, "training.csv"), train_rows)
        _write_csv(Path(work_directory, "test.csv"), test_rows)
        start_time = time.perf_counter()
        _run_lexgan(work_directory, "train", "training.csv", "--out", "model")
        training_seconds = time.perf_counter() - start_time
        evaluation_json = _run_lexgan(work_directory, "evaluate", "test.csv", "--model", "model", "--json")
    metrics = {
        "rows": len(train_rows),
        "seconds": training_seconds,
        "lexgan": json.loads(evaluation_json)["macro_f1"],
        "tfidf": _evaluate_tfidf(train_rows, test_rows, character_ngrams=dataset_name == "tweets"),
    }
    return {"own": metrics}


def _read_dataset(data_directory: Path, dataset_name: str) -> list[LabelledText]:
    if dataset_name == "tweets":
        everyday_tweets = read_examples(data_directory / "everyday_tweets.jsonl.gz")[::EVERYDAY_TWEET_STRIDE]
        tweets = read_examples(data_directory / "pheme.jsonl") + everyday_tweets
        return [LabelledText(tweet.text, tweet.label in ("rumor", "rumour")) for tweet in tweets]
    reviews = read_examples(data_directory / "polarity.jsonl.gz")
    return [LabelledText(review.text, str(review.id).startswith("neg")) for review in reviews]


def _write_csv(path: Path, rows: list[LabelledText]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("text", "label"))
        writer.writerows((row.text, "fake" if row.is_fake else "real") for row in rows)


def _run_lexgan(work_directory: str, *arguments: str) -> bytes:
    """Run `lexgan` with `arguments` and return its standard output."""
    command = [str(LEXGAN_EXECUTABLE), *arguments]
    return subprocess.run(command, cwd=work_directory, check=True, stdout=subprocess.PIPE).stdout


def _evaluate_tfidf(
    train_rows: list[LabelledText], test_rows: list[LabelledText], character_ngrams: bool
) -> float:
    """Fit the TF-IDF baseline to `train_rows`, and return its macro-F1 on `test_rows`."""
    train_texts = [row.text for row in train_rows]
    train_labels = [row.is_fake for row in train_rows]
    classifier = fit_tfidf_classifier(train_texts, train_labels, character_ngrams)
    predicted_labels = classifier.predict([row.text for row in test_rows])
    return compute_macro_f1([row.is_fake for row in test_rows], predicted_labels)
