"""The job behind `lexgan retrain`: syncs the archive, trains a candidate, checks it and promotes it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from lexgan.model.artifact import CARD_FILE, Model
from lexgan.model.card import format_model_card
from lexgan.retraining.candidate import calibrate_candidate, merge_feedback
from lexgan.retraining.check_result import CheckResult
from lexgan.retraining.feedback_dataset import FeedbackDataset, LabelledStory
from lexgan.retraining.fine_tuning import build_fine_tuned_model, build_fine_tuning_job
from lexgan.retraining.promotion_checks import check_candidate, check_data_sufficiency
from lexgan.text.story_key import compute_story_key
from lexgan.training.job import prepare_job
from lexgan.training.model_card import write_training_report
from lexgan_workers.feedback.reader import read_latest_feedback
from lexgan_workers.formats.feedback_record import FeedbackRecord
from lexgan_workers.kafka.clients import wrap_kafka_errors
from lexgan_workers.logging_config import configure_logging
from lexgan_workers.settings import Settings
from lexgan_workers.storage.archive import Archive
from lexgan_workers.storage.model_loader import load_and_validate_model
from lexgan_workers.storage.model_registry import ModelRegistry
from lexgan_workers.storage.object_store import ConflictError, ObjectStore, require_object_store
from lexgan_workers.storage.retraining_reports import (
    RetrainingOutcome,
    RetrainingReport,
    has_tried_inputs,
    write_report,
)
from lexgan_workers.stream.flag_rate import measure_flag_rate
from lexgan_workers.training.archive_sync import sync_and_prune_archive
from lexgan_workers.training.data_loading import TrainingOptions
from lexgan_workers.training.device_selection import TrainingDevice
from lexgan_workers.training.ray_trainer import run_job

MAX_RECENT_POSTS = 20_000  # the newest archived posts, which represent the feed
INPUTS_DIGEST_LENGTH = 12  # hexadecimal digits
RETRAINING_USER = "lexgan retrain"  # recorded as the user of an automatic promotion
SEED = 0


@dataclass(frozen=True)
class RetrainingJob:
    """Trains from scratch on `base_options` plus the reviews or, if it is None, fine-tunes the live model."""

    settings: Settings
    base_options: TrainingOptions | None
    worker_count: int
    device: TrainingDevice

    def run(self) -> None:
        """Run the job and write its report to the model store, even if it fails or is interrupted."""
        configure_logging(self.settings)
        object_store = require_object_store(self.settings)
        registry = ModelRegistry(object_store)
        archive = Archive(object_store)
        live_version = registry.get_live_version()
        try:
            sync_and_prune_archive(self.settings, archive)
            report = self._retrain_model(object_store, registry, archive)
        except (Exception, KeyboardInterrupt) as error:
            write_report(object_store, _build_failure_report(live_version, error))
            raise
        report_path = write_report(object_store, report)
        print(f"{report}\nThe report is {report_path} in the model store.")

    def _retrain_model(
        self, object_store: ObjectStore, registry: ModelRegistry, archive: Archive
    ) -> RetrainingReport:
        """Train, check and promote a candidate, unless the reviews are too few or were already tried."""
        reviews = archive.read_feedback()
        feedback = _build_feedback_dataset(reviews, archive)
        with registry.download_version(registry.get_live_version()) as model_directory:
            live_model = Model.load(model_directory)
        # Read after the download, so that the pointer is no older than `live_model`.
        promoted_at = registry.read_pointer().written_at
        inputs_digest = self._compute_inputs_digest(feedback)
        checks = check_data_sufficiency(feedback, live_model)
        report = RetrainingReport(
            outcome="too little", live_version=live_model.version, inputs_digest=inputs_digest, checks=checks
        )
        if not all(check.passed for check in checks):
            return report
        if has_tried_inputs(object_store, inputs_digest, live_model.version):
            return replace(report, outcome="nothing new")

        candidate = self._create_candidate(object_store, registry, live_model, feedback)
        new_story_keys = find_new_story_keys(reviews.values(), live_model.version, promoted_at)
        checks = [
            *checks,
            *check_candidate(live_model, candidate, feedback, new_story_keys),
            self._check_max_flag_rate(live_model, candidate, feedback),
            self._check_reviews_unchanged(reviews, archive),
        ]
        outcome: RetrainingOutcome = "refused"
        if all(check.passed for check in checks):
            outcome = self._promote_candidate(registry, live_model.version, candidate.version)
        return replace(report, outcome=outcome, candidate_version=candidate.version, checks=checks)

    def _compute_inputs_digest(self, feedback: FeedbackDataset) -> str:
        base_digest = self.base_options.compute_digest() if self.base_options else None
        inputs = (feedback.train_examples, feedback.held_out_examples, base_digest)
        return sha256(repr(inputs).encode()).hexdigest()[:INPUTS_DIGEST_LENGTH]

    def _create_candidate(
        self, object_store: ObjectStore, registry: ModelRegistry, live_model: Model, feedback: FeedbackDataset
    ) -> Model:
        """Train and validate a candidate, and add it to `registry` without making it live."""
        with (
            TemporaryDirectory() as temporary_directory,
            object_store.create_scratch_directory() as checkpoint_location,
        ):
            model_directory = Path(temporary_directory)
            if self.base_options:
                self._train_from_scratch(live_model, feedback, model_directory, checkpoint_location)
            else:
                self._fine_tune_model(live_model, feedback, model_directory, checkpoint_location)
            candidate = load_and_validate_model(model_directory).model
            registry.add_version(model_directory)
        return candidate

    def _train_from_scratch(
        self, live_model: Model, feedback: FeedbackDataset, model_directory: Path, checkpoint_location: str
    ) -> None:
        assert self.base_options
        recipe, training_data, word_vectors = self.base_options.load_inputs(
            transform_data=lambda base_data: merge_feedback(base_data, feedback)
        )
        training_data = self.base_options.add_teacher(training_data, self.device)
        job = prepare_job(recipe, training_data, word_vectors, SEED)
        state = run_job(job, self.worker_count, self.device, checkpoint_location)
        candidate = calibrate_candidate(job.build_model(state), live_model, feedback)
        candidate.save(model_directory)
        write_training_report(model_directory, candidate, job, state.history, _describe_feedback(feedback))

    def _fine_tune_model(
        self, live_model: Model, feedback: FeedbackDataset, model_directory: Path, checkpoint_location: str
    ) -> None:
        job = build_fine_tuning_job(live_model, feedback, SEED)
        state = run_job(job, self.worker_count, self.device, checkpoint_location)
        candidate = calibrate_candidate(build_fine_tuned_model(live_model, job, state), live_model, feedback)
        candidate.save(model_directory)
        provenance = f"It is model {live_model.version} with D_classify fine-tuned."
        card = format_model_card(candidate.version, [f"{provenance} {_describe_feedback(feedback)}"])
        (model_directory / CARD_FILE).write_text(card)

    def _check_max_flag_rate(
        self, live_model: Model, candidate: Model, feedback: FeedbackDataset
    ) -> CheckResult:
        """Check that successive candidates don't raise the flag rate past `max_flag_rate`.

        If `live_model` already exceeds the limit, an alert is firing, and `check_candidate` bounds the rate.
        """
        max_rate = self.settings.max_flag_rate
        candidate_rate = measure_flag_rate(candidate, feedback.unlabelled_texts)
        passed = (
            candidate_rate <= max_rate or measure_flag_rate(live_model, feedback.unlabelled_texts) > max_rate
        )
        finding = f"{candidate_rate:.2%} of recent stories, and the limit is {max_rate:.2%}"
        return CheckResult("max_flag_rate", passed, finding)

    def _check_reviews_unchanged(
        self, reviews: Mapping[str, FeedbackRecord], archive: Archive
    ) -> CheckResult:
        """Check that each of `reviews` is still archived, and has no other label on the feedback topic."""
        with wrap_kafka_errors(f"read '{self.settings.feedback_topic}' again"):
            latest_records = read_latest_feedback(self.settings).values()
        changed_ids = {
            record.topic_key
            for record in latest_records
            if record.topic_key in reviews and record.label != reviews[record.topic_key].label
        }
        # Deleting a review that has expired from the topic publishes no retraction.
        changed_count = len(changed_ids | (reviews.keys() - archive.read_feedback().keys()))
        finding = f"{changed_count:,} were changed, retracted or deleted during training"
        return CheckResult("decisions", not changed_count, finding)

    def _promote_candidate(
        self, registry: ModelRegistry, expected_live_version: str, candidate_version: str
    ) -> RetrainingOutcome:
        """Make `candidate_version` live if the pointer and the settings allow it, and return the outcome."""
        pointer = registry.read_pointer()
        if pointer.live_version != expected_live_version:
            return "overtaken"
        if pointer.pinned:
            return "pinned"
        if self.settings.promotion == "on-approval":
            return "awaiting approval"
        try:
            registry.promote_version(pointer, candidate_version, RETRAINING_USER)
        except ConflictError:
            return "overtaken"
        return "promoted"


def find_new_story_keys(
    reviews: Collection[FeedbackRecord], live_version: str, promoted_at: datetime | None
) -> set[str]:
    """Return the stories whose `reviews` were all made after the live model was trained.

    A model doesn't record the reviews that fine-tuned it, but it predates its promotion and its verdicts.
    """
    new_keys: set[str] = set()
    earlier_keys: set[str] = set()
    for review in reviews:
        is_new = review.model == live_version or (promoted_at and review.created_at > promoted_at)
        (new_keys if is_new else earlier_keys).add(compute_story_key(review.text))
    return new_keys - earlier_keys


def _build_feedback_dataset(reviews: Mapping[str, FeedbackRecord], archive: Archive) -> FeedbackDataset:
    stories = (
        LabelledStory(record.text, record.label == "rumor", record.reviewer) for record in reviews.values()
    )
    recent_texts = archive.read_posts()["text"][-MAX_RECENT_POSTS:].to_pylist()
    return FeedbackDataset.from_reviews(stories, recent_texts)


def _describe_feedback(feedback: FeedbackDataset) -> str:
    return f"Its training data includes {len(feedback.train_examples):,} stories that moderators reviewed."


def _build_failure_report(live_version: str, error: BaseException) -> RetrainingReport:
    """Return a report that names only the type of `error`, because its message may contain post text."""
    check = CheckResult("the run", False, f"it ended in {type(error).__name__}: see its output")
    return RetrainingReport(outcome="failed", live_version=live_version, inputs_digest="none", checks=[check])
