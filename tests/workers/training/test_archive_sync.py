import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.harness.load_generator import encode_post
from lexgan.errors import LexganError
from lexgan.feeds.post import Deletion
from lexgan_workers.commands.revoke import revoke_reviews
from lexgan_workers.feedback.producer import FeedbackProducer
from lexgan_workers.feedback.reader import read_latest_feedback
from lexgan_workers.feedback.reviewed_post import remove_post_text
from lexgan_workers.formats.delete_notice import encode_delete_notice
from lexgan_workers.formats.feedback_record import FeedbackRecord
from lexgan_workers.storage.archive import open_archive
from lexgan_workers.training import archive_sync
from lexgan_workers.training.archive_sync import sync_and_prune_archive


def get_labels(feedback):
    return {post_id: record.label for post_id, record in feedback.items()}


def read_archived_post_numbers(archive):
    return sorted(map(int, archive.read_posts()["id"].to_pylist()))


def test_the_archive_keeps_the_latest_review_and_revoke_retracts_reviews_missing_from_the_topic(
    services, settings, publish_reviews, run_lexgan
):
    archive = open_archive(settings)
    two_hours_ago = datetime.now(UTC) - timedelta(hours=2)
    publish_reviews([("1", "a", "rumor"), ("2", "b", "rumor"), ("3", "c", "rumor")], "ann", two_hours_ago)
    publish_reviews([("4", "d", "rumor")], "bo", two_hours_ago)
    publish_reviews([("5", "e", "rumor")], "bo")
    sync_and_prune_archive(settings, archive)
    publish_reviews([("1", "a", "non-rumor"), ("2", "", None)])
    sync_and_prune_archive(settings, archive)
    assert get_labels(archive.read_feedback()) == {"1": "non-rumor", "3": "rumor", "4": "rumor", "5": "rumor"}

    empty_topic_settings = services.create_settings(model_store=settings.model_store)
    until = (two_hours_ago + timedelta(hours=1)).isoformat()
    with pytest.raises(LexganError, match=r"'bob' has no token and no review.*'ann', 'bo'"):
        revoke_reviews(empty_topic_settings, "bob", None, None, dry_run=False)
    dry_run_reviews = revoke_reviews(empty_topic_settings, "bo", None, None, dry_run=True)
    assert [review.id for review in dry_run_reviews] == ["4", "5"]
    process = run_lexgan(empty_topic_settings, "revoke", "--reviewer", "bo", "--until", until)
    assert process.stdout == "Reviews retracted: 1\n"
    assert archive.read_feedback().keys() == {"1", "3", "5"}
    assert get_labels(read_latest_feedback(empty_topic_settings)) == {"4": None}


def test_the_sample_is_spread_over_new_offsets_and_omits_deleted_posts(settings, topic_client, monkeypatch):
    monkeypatch.setattr(archive_sync, "MAX_SAMPLE_RECORDS", 100)
    monkeypatch.setattr(archive_sync, "OFFSET_RANGES_PER_PARTITION", 4)
    archive = open_archive(settings)
    topic_client.write_records((encode_post(number, ["some text"]) for number in range(1000)), partition=1)
    topic_client.write_records([b'{"id": "999"}'], topic=settings.deleted_topic)
    sync_and_prune_archive(settings, archive)
    first_sample = [number for number in range(999) if number % 250 >= 225]
    assert read_archived_post_numbers(archive) == first_sample

    new_numbers = range(1000, 1010)
    topic_client.write_records((encode_post(number, ["some text"]) for number in new_numbers), partition=1)
    for _ in range(2):
        sync_and_prune_archive(settings, archive)
    assert read_archived_post_numbers(archive) == [*first_sample, *new_numbers]


def test_the_sample_ends_with_the_record_that_exceeds_its_cost_limit(settings, topic_client, monkeypatch):
    monkeypatch.setattr(archive_sync, "MAX_SAMPLE_COST", 25_000)
    archive = open_archive(settings)
    topic_client.write_records((encode_post(number, ["a" * 10_000]) for number in range(30)), partition=1)
    sync_and_prune_archive(settings, archive)
    assert read_archived_post_numbers(archive) == [0, 1, 2]


def test_a_sync_applies_deletions_to_archived_rows_and_to_posts_that_arrive_later(
    settings, topic_client, publish_reviews
):
    def write_posts(*post_ids):
        topic_client.write_records(json.dumps({"id": post_id, "text": "a"}).encode() for post_id in post_ids)

    archive = open_archive(settings)
    write_posts("at://did:plc:a/post/1", "at://did:plc:b/post/1")
    publish_reviews([("at://did:plc:a/post/1", "a", "rumor"), ("at://did:plc:b/post/1", "b", "rumor")])
    sync_and_prune_archive(settings, archive)
    notice = encode_delete_notice(Deletion("did:plc:a", "bluesky", "account"))
    topic_client.write_records([notice.value], topic=settings.deleted_topic)
    write_posts("at://did:plc:a/post/2")

    sync_and_prune_archive(settings, archive)

    assert archive.read_posts()["id"].to_pylist() == ["at://did:plc:b/post/1"]
    assert archive.read_feedback().keys() == {"at://did:plc:b/post/1"}


def test_one_id_keeps_several_reviews_and_a_review_without_text_hides_the_one_that_it_replaced(settings):
    def create_review(post_id, text, age_hours, **attributes):
        created_at = datetime.now(UTC) - timedelta(hours=age_hours)
        return FeedbackRecord(
            id=post_id, text=text, label="rumor", reviewer="ann", created_at=created_at, **attributes
        )

    archive = open_archive(settings)
    with closing(FeedbackProducer(settings)) as producer:
        second_review = create_review("1", "b", 2, key="1#r", review_id="r")
        producer.publish_records([create_review("1", "a", 3), second_review])
        sync_and_prune_archive(settings, archive)
        assert archive.read_feedback()["1#r"] == second_review
        producer.publish_records([remove_post_text(create_review("2", "b", 1))])

    sync_and_prune_archive(settings, archive)

    assert archive.read_feedback().keys() == {"1"}
