from datetime import UTC, datetime, timedelta

from lexgan import Moderator
from lexgan.text.story_key import compute_story_key
from lexgan_workers.feedback.log import LoggedRecord
from lexgan_workers.feedback.reviewed_post import remove_post_text
from lexgan_workers.feedback.table import FeedbackTable
from lexgan_workers.formats.delete_notice import DeleteNotice
from lexgan_workers.formats.feedback_record import FeedbackRecord
from lexgan_workers.storage.deletions import DeletionSet

NOW = datetime.now(UTC)


def create_review(post_id, text, label="rumor", age_days=0):
    created_at = NOW - timedelta(age_days)
    record = FeedbackRecord(id=post_id, text=text, label=label, reviewer="ann", created_at=created_at)
    return LoggedRecord(record, partition=0, timestamp_ms=0)


def test_old_reviews_expire_and_the_oldest_are_evicted_above_the_limit():
    table = FeedbackTable(retention_days=5, max_lesson_count=4)
    table.apply_records(
        create_review(str(age_days), f"text {age_days}", age_days=age_days) for age_days in (1, 9, 3, 2)
    )
    assert [lesson.name for lesson in table.get_lessons()] == ["3", "2", "1"]

    table.apply_records([create_review("a", "new"), create_review("b", "new")])
    assert [lesson.name for lesson in table.get_lessons()] == ["2", "1", "a", "b"]
    assert len(table) == 4
    with table.lock_log() as feedback_log:
        deleted_reviews = feedback_log.find_deleted_reviews(DeletionSet(map(DeleteNotice, "1389")))
    assert sorted(review.id for review in deleted_reviews) == ["1", "3", "9"]


def test_a_review_expires_while_the_table_runs():
    table = FeedbackTable(retention_days=5, max_lesson_count=4)
    table.apply_records([create_review("1", "a dam", age_days=2)])
    assert not table.remove_expired_records()

    table._retention = timedelta(days=1)

    assert table.remove_expired_records()
    assert table.get_lessons() == []


def test_a_review_without_text_still_applies_to_its_story(moderator):
    table = FeedbackTable(retention_days=5, max_lesson_count=10)
    review = create_review("1", "good morning everyone, coffee first")
    table.apply_records([review, review._replace(record=remove_post_text(review.record))])
    [lesson] = table.get_lessons()
    moderator = Moderator(moderator.model)

    moderator.remember([lesson])

    assert (lesson.text, lesson.story_key) == ("", compute_story_key(review.record.text))
    repost, empty_post = moderator.moderate([f"RT @bo: {review.record.text}", ""])
    assert (repost.reason, repost.feedback.lesson, empty_post.feedback) == ("review", "1", None)
