"""The post in a feedback record: its story, its reference for deletions, and the removal of its text."""

from collections.abc import Sequence

from msgspec.structs import replace

from lexgan.text.normalization import normalize_texts
from lexgan.text.story_key import compute_story_keys
from lexgan_workers.formats.feedback_record import FeedbackRecord
from lexgan_workers.storage.deletions import PostReference

# A review may be recorded this long after a delete notice that its replica had not yet read.
MAX_REVIEW_DELAY_SECONDS = 60


def has_post_text(record: FeedbackRecord) -> bool:
    """Return whether `record` has text on the topic. `FeedbackLog.discard_text` may have freed it here."""
    return bool(record.label) and not record.is_deleted


def get_story_key(review: FeedbackRecord) -> str:
    return get_story_keys([review])[0]


def get_story_keys(reviews: Sequence[FeedbackRecord]) -> list[str]:
    """Return the key of each review's text, or its stored key if it has no text."""
    texts = [review.text for review in reviews]
    return [
        review.story if review.story and not review.text else text_key
        for review, text_key in zip(reviews, compute_story_keys(texts, normalize_texts(texts)), strict=True)
    ]


def remove_post_text(review: FeedbackRecord) -> FeedbackRecord:
    """Return the record that replaces `review` when its post is deleted. It applies to the same story."""
    return replace(
        review,
        text="",
        author_id=None,
        is_deleted=True,
        story=get_story_key(review),
        review_id=review.event_id,
    )


def get_reviewed_post(review: FeedbackRecord) -> PostReference:
    """Return the post of `review`. Only the HTTP API's reviews, which have `author_id`, bound its time."""
    posted_at = review.created_at.timestamp() - MAX_REVIEW_DELAY_SECONDS if review.author_id else 0.0
    return PostReference(review.id, review.platform, review.author_id, posted_at)
