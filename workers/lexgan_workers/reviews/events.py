"""Creation of the history's events."""

from datetime import UTC, datetime

from msgspec.structs import replace

from lexgan.inference.verdict import VERDICT_SCHEMA_VERSION
from lexgan_workers.formats.feedback_record import FeedbackRecord, derive_event_id
from lexgan_workers.formats.review_event import ACTIONS_BY_LABEL, ReviewEvent
from lexgan_workers.reviews.queue import StorySummary


def create_review_event(
    review: FeedbackRecord, story_key: str, summary: StorySummary | None, request_id: str | None
) -> ReviewEvent:
    """Return the event of `review`. `summary` describes its story, if the queue has it."""
    assert review.label
    return ReviewEvent(
        schema=VERDICT_SCHEMA_VERSION,
        event_id=review.event_id,
        action=ACTIONS_BY_LABEL[review.label],
        id=review.reviewed_post_id,
        story=story_key,
        reviewer=review.reviewer,
        created_at=review.created_at,
        platform=review.platform,
        note=review.note,
        model=review.model,
        reason=summary.verdict.reason if summary else None,
        view=summary.view if summary else None,
        flagged_at=datetime.fromtimestamp(summary.flagged_at, UTC) if summary else None,
        request_id=request_id,
        feedback_key=review.topic_key if review.topic_key != review.reviewed_post_id else None,
    )


def derive_retraction_id(review_id: str) -> str:
    return derive_event_id("retracted", review_id)


def create_retraction_event(review: ReviewEvent, reviewer: str, note: str | None = None) -> ReviewEvent:
    return replace(
        review,
        event_id=derive_retraction_id(review.event_id),
        action="retracted",
        reviewer=reviewer,
        created_at=datetime.now(UTC),
        note=note,
        retracts=review.event_id,
        request_id=None,
    )
