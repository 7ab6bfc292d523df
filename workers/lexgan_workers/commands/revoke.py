"""`lexgan revoke`: retracts the reviews of a reviewer or a time range."""

from collections.abc import Iterable
from contextlib import closing
from datetime import datetime

from lexgan.errors import LexganError
from lexgan_workers.api.auth import ADMIN_USER_NAME
from lexgan_workers.feedback.reader import read_feedback_log
from lexgan_workers.formats.feedback_record import FeedbackRecord
from lexgan_workers.kafka.admin import verify_topic_access
from lexgan_workers.kafka.clients import wrap_kafka_errors
from lexgan_workers.kafka.producer import open_message_producer
from lexgan_workers.reviews.events import create_retraction_event
from lexgan_workers.reviews.history_reader import read_history
from lexgan_workers.settings import Settings
from lexgan_workers.storage.archive import open_archive, select_latest_record

REVOCATION_REVIEWER = "lexgan revoke"  # The `reviewer` of the retractions.
MAX_LISTED_REVIEWERS = 20


def revoke_reviews(
    settings: Settings, reviewer: str | None, since: datetime | None, until: datetime | None, dry_run: bool
) -> list[FeedbackRecord]:
    """Return the reviews by `reviewer` with `since <= created_at < until`, and retract them unless `dry_run`.

    A filter that is None matches every review. The archive is also searched, because it may hold reviews
    that have expired from the topic. The reviews that the retracted ones replaced apply again.

    Raises:
        LexganError: `reviewer` has neither a token nor a review.
    """

    def matches_filters(record: FeedbackRecord) -> bool:
        return (
            (reviewer is None or record.reviewer == reviewer)
            and (since is None or record.created_at >= since)
            and (until is None or record.created_at < until)
        )

    topic = settings.feedback_topic
    archive = open_archive(settings)
    topics = [topic, settings.actions_topic]
    verify_topic_access(settings, read_topics=topics, write_topics=[] if dry_run else topics)
    with wrap_kafka_errors(f"read '{topic}'"):
        feedback_log = read_feedback_log(settings)
    records_by_key = archive.read_feedback() if archive else {}
    for key, record in feedback_log.get_records().items():
        records_by_key[key] = select_latest_record(records_by_key.get(key), record)
    all_reviews = [record for record in records_by_key.values() if record.label]
    if reviewer is not None:
        _require_known_reviewer(settings, reviewer, all_reviews)
    reviews = sorted(filter(matches_filters, all_reviews), key=lambda review: review.created_at)
    if not dry_run:
        keys = [review.topic_key for review in reviews]
        with closing(read_history(settings)) as history:
            events = history.get_active_reviews("event_id", [review.event_id for review in reviews])
        event_messages = [
            create_retraction_event(event, REVOCATION_REVIEWER).to_message() for event in events
        ]
        # The history is first, or a running replica would also publish these events.
        with (
            wrap_kafka_errors("publish the retractions"),
            open_message_producer(settings, topics) as producer,
        ):
            producer.publish(settings.actions_topic, event_messages)
            producer.publish(topic, feedback_log.create_retractions(keys, REVOCATION_REVIEWER))
        if archive:
            archive.delete_reviews(keys)
    return reviews


def _require_known_reviewer(settings: Settings, reviewer: str, reviews: Iterable[FeedbackRecord]) -> None:
    known_reviewers = {ADMIN_USER_NAME, *settings.review_tokens, *(review.reviewer for review in reviews)}
    if reviewer not in known_reviewers:
        listed_names = ", ".join(map(repr, sorted(known_reviewers)[:MAX_LISTED_REVIEWERS]))
        raise LexganError(
            f"--reviewer {reviewer!r} has no token and no review. Known reviewers include {listed_names}"
        )
