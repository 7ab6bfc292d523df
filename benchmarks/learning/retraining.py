"""Retrains a fold's model on a random fifth of its unseen event's labels, and evaluates it on the rest."""

from dataclasses import replace
from pathlib import Path
from random import Random

from benchmarks.harness.experiments import MetricTable
from benchmarks.speed.event_folds import EVENT_COUNT
from benchmarks.starter.fold_experiment import get_fold_model_directory
from benchmarks.starter.holdout_split import compute_fold_metrics
from benchmarks.starter.training_data import load_fold, load_starter_vectors
from lexgan.datasets import read_examples
from lexgan.datasets.training_data import TrainingData
from lexgan.evaluation.predictions import evaluate_model
from lexgan.model.artifact import Model
from lexgan.networks.discriminators import RUMOR_LABEL
from lexgan.retraining.candidate import calibrate_candidate, merge_feedback
from lexgan.retraining.feedback_dataset import FeedbackDataset, LabelledStory
from lexgan.retraining.fine_tuning import build_fine_tuned_model, build_fine_tuning_job
from lexgan.retraining.promotion_checks import check_candidate, check_data_sufficiency
from lexgan.training.cross_validation import FoldData
from lexgan.training.job import prepare_job
from lexgan.training.recipes import DEFAULT_RECIPE
from lexgan.training.trainer import run_phases

# Every variant but "full-retraining" fine-tunes the live model.
VARIANT_DESCRIPTIONS = {
    "fine-tuning": "Fine-tuning",
    "full-retraining": "Full retraining",
    "shuffled-labels": "Shuffled labels",
    "all-dismissed": "The only reviewer dismisses everything",
    "second-reviewer": "A second reviewer dismisses another two fifths",
}
# The rows of the experiment's result that each heading compares: the live model's, and the candidate's.
COMPARED_ROWS_BY_HEADING = {
    "Unreviewed posts": ("live unreviewed", "candidate unreviewed"),
    "Their held-out half": ("live holdout", "candidate holdout"),
    "Unreviewed posts, without the story memory": ("live unreviewed", "candidate without memory"),
    "The live model's training posts": ("live training", "candidate training"),
}
TRAINING_SEED = 0
TRAFFIC_EVERYDAY_POST_COUNT = 5000
TRAFFIC_REPLY_STRIDE = 10  # the traffic has one reply in this many
TRAINING_SAMPLE_STRIDE = 4  # one of the live model's training posts in this many is evaluated


def run_retraining_experiment(
    cache_directory: Path, data_directory: Path, variant: str, seed: int, fold_index: int
) -> MetricTable:
    """Return the metrics of the live model and the candidate, and the row "checks" of promotion checks.

    If the feedback is insufficient, nothing is trained and the live model is the candidate.
    """
    fold = load_fold(data_directory, cache_directory, EVENT_COUNT, "event", seed, fold_index)
    reviews, unreviewed_data = _simulate_reviews(variant, fold.test, Random(seed))
    feedback = FeedbackDataset.from_reviews(reviews, _build_traffic(data_directory, fold))
    live_model = Model.load(get_fold_model_directory(cache_directory, EVENT_COUNT, "event", seed, fold_index))

    candidate = live_model
    checks = check_data_sufficiency(feedback, live_model)
    if all(check.passed for check in checks):
        if variant == "full-retraining":
            trained_model = _retrain_model(fold.training, feedback)
        else:
            trained_model = _fine_tune_model(live_model, feedback)
        candidate = calibrate_candidate(trained_model, live_model, feedback)
        checks += check_candidate(live_model, candidate, feedback, feedback.reviewed_story_keys)

    metrics = _compare_models(live_model, candidate, unreviewed_data, fold.training)
    metrics["checks"] = {f"{check.name}: {check.finding}": check.passed for check in checks}
    return metrics


def _simulate_reviews(
    variant: str, event_data: TrainingData, rng: Random
) -> tuple[list[LabelledStory], TrainingData]:
    """Return the reviews that `variant` makes of random posts of `event_data`, and the unreviewed posts."""
    post_count = len(event_data.labels)
    shuffled_indices = rng.sample(range(post_count), post_count)
    review_count = post_count // 5
    reviewed_data = event_data.select_rows(shuffled_indices[:review_count])
    labels = reviewed_data.labels
    if variant == "shuffled-labels":
        labels = rng.sample(labels, review_count)
    elif variant == "all-dismissed":
        labels = [0] * review_count
    reviews = [
        LabelledStory(example.text, bool(label), reviewer="first")
        for example, label in zip(reviewed_data.labelled, labels, strict=True)
    ]
    if variant == "second-reviewer":
        reviews += [
            LabelledStory(event_data.labelled[index].text, is_rumor=False, reviewer="second")
            for index in shuffled_indices[review_count : 3 * review_count]
        ]
    return reviews, event_data.select_rows(shuffled_indices[len(reviews) :])


def _build_traffic(data_directory: Path, fold: FoldData) -> list[str]:
    """Return everyday tweets, and replies about the event of `fold`. None of them is a test post."""
    everyday_texts = [example.text for example in fold.everyday.labelled[:TRAFFIC_EVERYDAY_POST_COUNT]]
    replies = read_examples(data_directory / "pheme_replies.jsonl.gz")
    reply_texts = [reply.text for reply in replies if reply.event == fold.name]
    return everyday_texts + reply_texts[::TRAFFIC_REPLY_STRIDE]


def _fine_tune_model(live_model: Model, feedback: FeedbackDataset) -> Model:
    job = build_fine_tuning_job(live_model, feedback, TRAINING_SEED)
    *_, final_state = run_phases(job.create_context(), job.recipe.phases)
    return build_fine_tuned_model(live_model, job, final_state)


def _retrain_model(base_data: TrainingData, feedback: FeedbackDataset) -> Model:
    """Train a new model on `base_data` and `feedback`, without the last phase, which affects no decision."""
    training_data = merge_feedback(base_data, feedback)
    recipe = replace(DEFAULT_RECIPE, phases=DEFAULT_RECIPE.phases[:-1])
    return prepare_job(recipe, training_data, load_starter_vectors(), TRAINING_SEED).train_in_process()


def _compare_models(
    live_model: Model, candidate: Model, unreviewed_data: TrainingData, training_data: TrainingData
) -> MetricTable:
    """Return the rows that `COMPARED_ROWS_BY_HEADING` names."""
    live_metrics = _compute_model_metrics(live_model, unreviewed_data)
    candidate_metrics = _compute_model_metrics(candidate, unreviewed_data)
    no_memory_metrics = _compute_model_metrics(replace(candidate, memory=None), unreviewed_data)
    training_sample = training_data.select_rows(range(0, len(training_data.labels), TRAINING_SAMPLE_STRIDE))
    return {
        "live unreviewed": live_metrics["whole"],
        "candidate unreviewed": candidate_metrics["whole"],
        "live holdout": live_metrics["untouched"],
        "candidate holdout": candidate_metrics["untouched"],
        "candidate without memory": no_memory_metrics["whole"],
        "live training": _compute_model_metrics(live_model, training_sample)["whole"],
        "candidate training": _compute_model_metrics(candidate, training_sample)["whole"],
    }


def _compute_model_metrics(model: Model, test_data: TrainingData) -> MetricTable:
    predictions = evaluate_model(model, test_data)
    rumor_scores = predictions.probabilities[:, RUMOR_LABEL]
    return compute_fold_metrics(test_data, predictions.predicted_labels, rumor_scores)
