"""Replays an unseen event in time order, and feeds back each label as a lesson ten posts later."""

from pathlib import Path

from benchmarks.harness.experiments import MetricTable, format_markdown_table
from benchmarks.learning.macro_f1_change import format_macro_f1_change
from benchmarks.speed.event_folds import EVENT_COUNT
from benchmarks.starter.fold_experiment import get_fold_model_directory
from benchmarks.starter.holdout_split import compute_fold_metrics
from benchmarks.starter.training_data import load_fold
from lexgan import Lesson, Moderator
from lexgan.datasets.training_data import TrainingData
from lexgan.inference.verdict import Verdict

SEED = 0
FEEDBACK_DELAY_POSTS = 10
# The rows of the experiment's result that each heading compares: without lessons, and with them.
COMPARED_ROWS_BY_HEADING = {
    "All": ("all before", "all after"),
    "The held-out half": ("holdout before", "holdout after"),
}


def run_replay_experiment(
    cache_directory: Path, data_directory: Path, _cache_prefix: str, fold_index: int
) -> MetricTable:
    """Return the metrics of one PHEME-5 fold's model on its unseen event, without and with lessons."""
    fold = load_fold(data_directory, cache_directory, EVENT_COUNT, "event", SEED, fold_index)
    model_directory = get_fold_model_directory(cache_directory, EVENT_COUNT, "event", SEED, fold_index)
    return replay_event(Moderator.load(model_directory), fold.test)


def replay_event(moderator: Moderator, event_data: TrainingData) -> MetricTable:
    test_data = _sort_chronologically(event_data)
    texts = [example.text for example in test_data.labelled]
    lessons = [Lesson("", text, bool(label)) for text, label in zip(texts, test_data.labels, strict=True)]
    metrics_before = _compute_verdict_metrics(test_data, moderator.moderate(texts))

    verdicts = []
    for index, text in enumerate(texts):
        lesson_count = max(index - FEEDBACK_DELAY_POSTS + 1, 0)
        moderator.remember(lessons[:lesson_count])
        verdicts += moderator.moderate([text])
    metrics_after = _compute_verdict_metrics(test_data, verdicts)
    return {
        "all before": metrics_before["whole"],
        "all after": metrics_after["whole"],
        "holdout before": metrics_before["untouched"],
        "holdout after": metrics_after["untouched"],
    }


def format_replay_table(results: list[MetricTable]) -> str:
    rows = [
        [heading, format_macro_f1_change(results, *row_names)]
        for heading, row_names in COMPARED_ROWS_BY_HEADING.items()
    ]
    return format_markdown_table("Reviews", ("Stories", "Macro-F1"), rows)


def _sort_chronologically(test_data: TrainingData) -> TrainingData:
    """Sort by tweet id, which increases with time."""
    tweet_ids = [int(example.id or 0) for example in test_data.labelled]
    return test_data.select_rows(sorted(range(len(tweet_ids)), key=tweet_ids.__getitem__))


def _compute_verdict_metrics(test_data: TrainingData, verdicts: list[Verdict]) -> MetricTable:
    is_flagged = [verdict.decision == "flagged" for verdict in verdicts]
    rumor_scores = [verdict.rumor_score or 0 for verdict in verdicts]
    return compute_fold_metrics(test_data, is_flagged, rumor_scores)
