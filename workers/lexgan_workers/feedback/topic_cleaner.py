"""The records that make Kafka's compaction remove obsolete review text from the feedback topic."""

import time
from collections.abc import Callable
from itertools import compress

from msgspec.structs import replace

from lexgan.inference.verdict import Verdict
from lexgan_workers.feedback.log import SEGMENT_ROLL_ID, FeedbackLog
from lexgan_workers.feedback.reviewed_post import get_reviewed_post, has_post_text, remove_post_text
from lexgan_workers.feedback.table import FeedbackTable
from lexgan_workers.formats.feedback_record import FeedbackRecord, create_retraction
from lexgan_workers.messages import Message
from lexgan_workers.storage.deletions import DeletionHistory, DeletionSet

ROLL_REVIEWER = "deletion"  # The `reviewer` of the records that roll a segment.
# A quiet partition gets this many records per roll interval, until its obsolete text is in a closed segment.
APPENDS_PER_ROLL_INTERVAL = 12
MAX_SURVIVOR_CANDIDATES = 20
MAX_SURVIVOR_TEXT_LENGTH = 10_000  # A longer text might exceed the topic's size limit.

# Takes a story key, an offset and a limit.
type StoryPostGetter = Callable[[str, int, int], list[Verdict]]


class FeedbackTopicCleaner:
    """Creates the messages to publish, so create a new instance if publishing them fails.

    Args:
        roll_interval_ms: The age at which the topic's active segments roll. Kafka never compacts an active
            segment, and rolls it only when a record is appended.
    """

    def __init__(
        self,
        table: FeedbackTable,
        history: DeletionHistory,
        get_story_posts: StoryPostGetter,
        roll_interval_ms: int,
    ) -> None:
        self._table = table
        self._history = history
        self._get_story_posts = get_story_posts
        self._roll_interval_ms = roll_interval_ms
        self._checked_record_count = 0

    def create_messages(self, deletions: DeletionSet) -> list[Message]:
        """Return the repairs, the replacements for deleted posts' reviews, and records that roll segments.

        A review first loses its text. Once that record has been read, it gets a surviving post's text.
        """
        with self._table.lock_log() as feedback_log:
            deleted_reviews = feedback_log.find_deleted_reviews(deletions)
            new_records = self._get_new_records(feedback_log)
        # A review may have been read after its post's notice.
        new_reviews = list(filter(has_post_text, new_records))
        deleted_flags = self._history.match_posts(list(map(get_reviewed_post, new_reviews)))
        deleted_reviews += compress(new_reviews, deleted_flags)
        replacements = {review: remove_post_text(review) for review in deleted_reviews}
        for record in new_records:
            if record.is_deleted and (survivor_review := self._move_to_surviving_post(record)):
                replacements[record] = survivor_review
        with self._table.lock_log() as feedback_log:
            # Repairs come first, so that a replacement follows any copy of the review with the deleted text.
            return [
                *feedback_log.create_repairs(),
                *feedback_log.create_replacements(replacements.values()),
                *self._create_roll_messages(feedback_log),
            ]

    def _get_new_records(self, feedback_log: FeedbackLog) -> list[FeedbackRecord]:
        """Return the records since the last call, but none until the delete notices have been read."""
        if self._history.read_offsets is None:
            return []
        records = feedback_log.get_records_since(self._checked_record_count)
        self._checked_record_count = feedback_log.record_count
        return records

    def _move_to_surviving_post(self, review: FeedbackRecord) -> FeedbackRecord | None:
        """Return `review` with the text of another post of its story, so that it matches rewordings again."""
        if not (review.story and review.topic_key in self._table):
            return None
        for verdict in self._get_story_posts(review.story, 0, MAX_SURVIVOR_CANDIDATES):
            candidate = replace(
                review,
                key=review.topic_key,
                id=verdict.id,
                text=verdict.text,
                platform=verdict.platform,
                author_id=verdict.author_id,
                is_deleted=False,
            )
            is_deleted = self._history.matches(get_reviewed_post(candidate))
            if not is_deleted and len(verdict.text) <= MAX_SURVIVOR_TEXT_LENGTH:
                return candidate
        return None

    def _create_roll_messages(self, feedback_log: FeedbackLog) -> list[Message]:
        quiet_since_ms = time.time() * 1000 - self._roll_interval_ms / APPENDS_PER_ROLL_INTERVAL
        record = create_retraction(SEGMENT_ROLL_ID, ROLL_REVIEWER)
        messages = []
        for partition, times in feedback_log.times_by_partition.items():
            has_rolled = times.last_append_ms > times.last_replacement_ms + self._roll_interval_ms
            if not has_rolled and times.last_append_ms < quiet_since_ms:
                messages.append(record.to_message(partition))
        return messages
