"""Publishes reviews and retractions on the feedback topic and in the history, and keeps both consistent."""

from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lexgan.errors import LexganError
from lexgan.inference.verdict import Verdict
from lexgan_workers.feedback.log import get_time_after
from lexgan_workers.feedback.producer import FeedbackProducer, PublishFunction
from lexgan_workers.feedback.reviewed_post import get_story_key, get_story_keys
from lexgan_workers.feedback.table import FeedbackTable
from lexgan_workers.formats.feedback_record import (
    SECONDARY_KEY_TEMPLATE,
    FeedbackRecord,
    Label,
    derive_event_id,
)
from lexgan_workers.formats.review_event import ReviewEvent
from lexgan_workers.reviews.events import create_retraction_event, create_review_event, derive_retraction_id
from lexgan_workers.reviews.history import ReviewHistory
from lexgan_workers.reviews.queue import ReviewQueue
from lexgan_workers.settings import Settings
from lexgan_workers.storage.deletions import PostReference, is_same_platform


class UnknownReviewError(LexganError):
    def __init__(self, review_id: str) -> None:
        super().__init__(f"no review has the `event_id` {review_id!r}")


class PostDeletedError(LexganError):
    """The reviewed post has been deleted, so its text must not be stored again."""


class Decision(NamedTuple):
    """What a reviewer says of one or more stories. Repeating its `request_id` records nothing new."""

    reviewer: str
    request_id: str
    label: Label
    note: str | None = None

    def derive_review_id(self, story_key: str) -> str:
        return derive_event_id(self.reviewer, self.request_id, self.label, story_key)

    def create_record(
        self, post: PostReference | Verdict, text: str, story_key: str, model_version: str
    ) -> FeedbackRecord:
        return FeedbackRecord(
            id=post.id,
            label=self.label,
            reviewer=self.reviewer,
            created_at=datetime.now(UTC),
            text=text,
            model=model_version,
            platform=post.platform,
            author_id=post.author_id,
            review_id=self.derive_review_id(story_key),
            story=story_key,
            note=self.note,
        )


class SkippedStory(Struct):
    """A story that is no longer in the queue, or that `by` has already reviewed."""

    story: str
    cause: Literal["gone", "reviewed"]
    reviewer: str | None = msgspec.field(default=None, name="by")


class ReviewWriter:
    """Each operation reads the history, publishes and updates the history before the next one starts.

    The two topics are written without a transaction. `reconcile_history` completes an interrupted write.
    Every operation can raise the errors of `FeedbackProducer.run_write`.
    """

    def __init__(
        self, settings: Settings, history: ReviewHistory, queue: ReviewQueue, feedback_table: FeedbackTable
    ) -> None:
        self._settings = settings
        self._history = history
        self._queue = queue
        self._feedback_table = feedback_table
        self._producer = FeedbackProducer(settings)

    def review_stories(
        self, decision: Decision, story_keys: Sequence[str], replace_reviews: bool
    ) -> tuple[list[ReviewEvent], list[SkippedStory]]:
        """Review each of the queue's `story_keys`, unless it has a review and not `replace_reviews`."""
        review_ids = {story_key: decision.derive_review_id(story_key) for story_key in story_keys}

        def publish_changes(publish: PublishFunction) -> tuple[list[ReviewEvent], list[SkippedStory]]:
            recorded_ids = self._history.get_events(review_ids.values()).keys()
            new_keys = [key for key, review_id in review_ids.items() if review_id not in recorded_ids]
            reviews_in_force = {} if replace_reviews else self._history.get_reviews_in_force(new_keys)
            summaries = self._queue.get_story_summaries(new_keys)
            records, skipped_stories = [], []
            for story_key in new_keys:
                if review := reviews_in_force.get(story_key):
                    skipped_stories.append(SkippedStory(story_key, "reviewed", review.reviewer))
                elif summary := summaries.get(story_key):
                    verdict = summary.verdict
                    records.append(decision.create_record(verdict, verdict.text, story_key, verdict.model))
                else:
                    skipped_stories.append(SkippedStory(story_key, "gone"))
            self._publish_reviews(publish, records, decision.request_id)
            events = self._history.get_events(review_ids.values())
            return [events[id_] for id_ in review_ids.values() if id_ in events], skipped_stories

        return self._producer.run_write(publish_changes, len(story_keys))

    def review_post(self, decision: Decision, record: FeedbackRecord, post: PostReference) -> FeedbackRecord:
        """Publish `record`, a review of `post`, unless it repeats a request or the review in force.

        Raises:
            PostDeletedError: `post` has been deleted.
        """
        story_key = get_story_key(record)

        def publish_changes(publish: PublishFunction) -> ReviewEvent:
            if event := self._history.get_events([record.event_id]).get(record.event_id):
                return event
            if self._queue.deletion_history.matches(post):
                raise PostDeletedError("this post has been deleted")
            event = self._history.get_reviews_in_force([story_key]).get(story_key)
            if event and _get_content(event) == _get_content(record):
                return event
            return self._publish_reviews(publish, [record], decision.request_id)[0]

        event = self._producer.run_write(publish_changes, 1)
        return replace(record, created_at=event.created_at, review_id=event.event_id, key=event.feedback_key)

    def retract_reviews(
        self, reviewer: str, review_ids: Sequence[str], note: str | None
    ) -> list[ReviewEvent]:
        """Retract the reviews with `review_ids`, and return their retractions, including earlier ones.

        Raises:
            UnknownReviewError: One of `review_ids` is not in the history. Nothing is retracted.
        """
        events = self._history.get_events(review_ids)
        for review_id in review_ids:
            if review_id not in events or events[review_id].retracts:
                raise UnknownReviewError(review_id)
        self._retract_reviews(
            lambda: self._history.get_active_reviews("event_id", review_ids), reviewer, note
        )
        return list(self._history.get_events(list(map(derive_retraction_id, review_ids))).values())

    def retract_post_reviews(self, reviewer: str, post: PostReference, note: str | None) -> None:
        """Retract the reviews of `post` by `reviewer`, or by anyone if `reviewer` has never reviewed it."""

        def find_reviews() -> list[ReviewEvent]:
            has_own_review = self._history.has_reviewed_post(reviewer, post.id)
            return [
                review
                for review in self._history.get_active_reviews("post_id", [post.id])
                if is_same_platform(review.platform, post.platform)
                and (review.reviewer == reviewer or not has_own_review)
            ]

        self._retract_reviews(find_reviews, reviewer, note)

    def reconcile_history(self, records: Sequence[FeedbackRecord]) -> None:
        """Make the history agree with `records`, which are the latest of their keys on the feedback topic.

        Records of other producers and earlier releases get their events here.
        """

        def publish_changes(publish: PublishFunction) -> None:
            reviews = [record for record in records if record.labels_story]
            recorded_ids = self._history.get_events([review.event_id for review in reviews]).keys()
            new_reviews = [review for review in reviews if review.event_id not in recorded_ids]
            self._publish_events(publish, self._create_review_events(new_reviews))

            records_by_key = {record.topic_key: record for record in records}
            active_reviews = self._history.get_active_reviews("feedback_key", records_by_key)
            overwritten_reviews = [
                create_retraction_event(review, record.reviewer)
                for review in active_reviews
                if (record := records_by_key[review.topic_key]).event_id != review.event_id
                and record.created_at >= review.created_at
            ]
            self._publish_events(publish, overwritten_reviews)

            # A review that only the history retracts. Its key may have a newer review that is still unread.
            active_keys = {review.topic_key for review in active_reviews}
            retracted_keys = [review.topic_key for review in reviews if review.topic_key not in active_keys]
            self._publish_feedback_retractions(publish, retracted_keys, "")

        self._producer.run_write(publish_changes, len(records))

    def close(self) -> None:
        self._producer.close()

    def _retract_reviews(
        self, find_reviews: Callable[[], list[ReviewEvent]], reviewer: str, note: str | None
    ) -> None:
        def publish_changes(publish: PublishFunction) -> None:
            reviews = find_reviews()
            self._queue.evictor.mark_shown([review.story for review in reviews])
            # The feedback topic is first: if only it is written, `reconcile_history` sees its record.
            self._publish_feedback_retractions(publish, [review.topic_key for review in reviews], reviewer)
            events = [create_retraction_event(review, reviewer, note) for review in reviews]
            self._publish_events(publish, events)

        self._producer.run_write(publish_changes, 1)

    def _publish_reviews(
        self, publish: PublishFunction, records: list[FeedbackRecord], request_id: str
    ) -> list[ReviewEvent]:
        """Give each of `records` a free key, and a time after the review that it replaces, and publish it."""
        story_keys = get_story_keys(records)
        replaced_reviews = self._history.get_reviews_in_force(story_keys)
        active_reviews = self._history.get_active_reviews("feedback_key", [record.id for record in records])
        used_keys = {review.topic_key for review in active_reviews}
        reviews = []
        with self._feedback_table.lock_log() as feedback_log:
            for record, story_key in zip(records, story_keys, strict=True):
                key = None
                if record.id in used_keys:
                    key = SECONDARY_KEY_TEMPLATE.format(post_id=record.id, review_id=record.review_id)
                used_keys.add(record.id)
                created_at = feedback_log.get_next_timestamp(key or record.id)
                if replaced_review := replaced_reviews.get(story_key):
                    created_at = max(created_at, get_time_after(replaced_review.created_at))
                reviews.append(replace(record, key=key, created_at=created_at))
        events = self._create_review_events(reviews, request_id)
        self._queue.evictor.mark_shown(story_keys)
        publish(self._settings.feedback_topic, [review.to_message() for review in reviews])
        self._publish_events(publish, events)
        return events

    def _create_review_events(
        self, reviews: Sequence[FeedbackRecord], request_id: str | None = None
    ) -> list[ReviewEvent]:
        story_keys = get_story_keys(reviews)
        summaries = self._queue.get_story_summaries(story_keys)
        return [
            create_review_event(review, story_key, summaries.get(story_key), request_id)
            for review, story_key in zip(reviews, story_keys, strict=True)
        ]

    def _publish_events(self, publish: PublishFunction, events: Sequence[ReviewEvent]) -> None:
        publish(self._settings.actions_topic, [event.to_message() for event in events])
        self._history.add_events(events)

    def _publish_feedback_retractions(
        self, publish: PublishFunction, keys: Collection[str], reviewer: str
    ) -> None:
        with self._feedback_table.lock_log() as feedback_log:
            messages = feedback_log.create_retractions(keys, reviewer)
        publish(self._settings.feedback_topic, messages)


def _get_content(review: ReviewEvent | FeedbackRecord) -> tuple[str | None, ...]:
    return review.id, review.platform, review.reviewer, review.label, review.note
