from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from hypothesis import given, strategies

from lexgan_workers.feedback.log import FeedbackLog, LoggedRecord
from lexgan_workers.feedback.reader import decode_feedback_records
from lexgan_workers.feedback.reviewed_post import remove_post_text
from lexgan_workers.formats.feedback_record import FeedbackRecord

NOW = datetime.now(UTC)


def create_record(label, seconds, partition):
    created_at = NOW + timedelta(seconds=seconds)
    record = FeedbackRecord(id="1", label=label, reviewer="ann", created_at=created_at, text=label or "")
    return LoggedRecord(record, partition, 0)


def read_log(logged_records):
    feedback_log = FeedbackLog()
    for logged_record in logged_records:
        feedback_log.add_record(logged_record)
    return feedback_log


def read_label(logged_records):
    return read_log(logged_records).get_record("1").label


def decode_messages(messages):
    return list(
        decode_feedback_records(
            SimpleNamespace(
                key=message.key, value=message.value, partition=message.partition or 0, timestamp=0
            )
            for message in messages
        )
    )


def compact(logged_records):
    return list({(logged.partition, logged.foreign_key): logged for logged in logged_records}.values())


RECORD_LISTS = strategies.lists(
    strategies.builds(
        create_record,
        strategies.sampled_from(["rumor", "non-rumor", None]),
        strategies.sampled_from([-2, -1, 0, 9999]),
        strategies.integers(0, 2),
    ),
    min_size=1,
    max_size=6,
)


def test_an_older_review_replaces_neither_a_retraction_nor_a_newer_review():
    for partition in (0, 1):
        assert read_label([create_record(None, 2, 0), create_record("rumor", 1, partition)]) is None
        assert read_label([create_record("rumor", 2, 0), create_record("non-rumor", 1, partition)]) == "rumor"


def test_a_retraction_cancels_its_partitions_review_even_if_its_clock_is_behind():
    assert read_label([create_record("rumor", 2, 0), create_record(None, 1, 0)]) is None


@given(RECORD_LISTS)
def test_the_label_does_not_depend_on_the_order_of_reading_the_partitions(records):
    for reverse in (False, True):
        reordered_records = sorted(records, key=lambda record: record.partition, reverse=reverse)
        assert read_label(reordered_records) == read_label(records)


@given(RECORD_LISTS)
def test_after_the_repairs_compaction_keeps_the_label_and_no_text_of_a_retracted_review(records):
    repaired_records = records + decode_messages(read_log(records).create_repairs())

    assert read_log(repaired_records).create_repairs() == []
    assert read_label(compact(repaired_records)) == read_label(records)
    assert read_label(records) or not any(logged.record.text for logged in compact(repaired_records))


@given(RECORD_LISTS)
def test_retractions_overwrite_a_review_in_every_partition(records):
    records += decode_messages(read_log(records).create_retractions(["1"], "ann"))

    assert read_label(records) is None
    assert not any(logged.record.text for logged in compact(records))


@given(RECORD_LISTS, strategies.integers(1, 3))
def test_even_a_partly_published_deletion_ends_with_the_label_and_without_text(records, published_count):
    feedback_log = read_log(records)
    review = feedback_log.get_record("1")
    if review.label:
        messages = feedback_log.create_replacements([remove_post_text(review)])
        messages.sort(key=lambda message: -message.partition)
        records += decode_messages(messages[:published_count])
        if read_log(records).get_record("1").is_deleted:
            records += decode_messages(read_log(records).create_repairs())
        else:
            records += decode_messages(messages)

        assert read_label(compact(records)) == review.label
        assert not any(logged.record.text for logged in compact(records))


@given(RECORD_LISTS, strategies.lists(strategies.sampled_from([None, b'"1"', b"x:1"]), min_size=6))
def test_a_deletion_overwrites_the_text_under_another_producers_keys(records, foreign_keys):
    records = [record._replace(foreign_key=key) for record, key in zip(records, foreign_keys, strict=False)]
    feedback_log = read_log(records)
    if (review := feedback_log.get_record("1")).label:
        records += decode_messages(feedback_log.create_replacements([remove_post_text(review)]))

    records += decode_messages(read_log(records).create_repairs())

    assert not any(logged.record.text for logged in compact(records))
    assert read_label(compact(records)) == review.label
    assert read_log(records).create_repairs() == []
