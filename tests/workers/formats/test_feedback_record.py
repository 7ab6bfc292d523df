from datetime import UTC, datetime

from lexgan_workers.formats.feedback_record import FeedbackRecord, decode_feedback_record

CREATED_AT = datetime(2026, 1, 2, tzinfo=UTC)
RECORD = FeedbackRecord(id="7", label="rumor", reviewer="ann", created_at=CREATED_AT, text="a claim")


def test_feedback_record_round_trips_through_its_json_format():
    message = RECORD.to_message()

    assert message.key == b"7"
    assert message.value == (
        b'{"schema":1,"id":"7","label":"rumor","reviewer":"ann","at":"2026-01-02T00:00:00Z",'
        b'"text":"a claim","model":null,"platform":null,"author_id":null,'
        b'"key":null,"review_id":null,"story":null,"note":null,"deleted":false}'
    )
    assert decode_feedback_record(message.key, message.value, 0) == RECORD


def test_feedback_record_round_trips_through_a_row_with_the_stored_column_names():
    row = RECORD.to_row()

    assert row["at"] == CREATED_AT
    assert FeedbackRecord.from_row(row) == RECORD


def test_tombstone_decodes_as_a_retraction_at_its_kafka_timestamp():
    record = decode_feedback_record(b"7", None, int(CREATED_AT.timestamp() * 1000))

    assert (record.id, record.label, record.created_at) == ("7", None, CREATED_AT)
