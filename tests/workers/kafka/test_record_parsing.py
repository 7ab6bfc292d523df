from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka import TopicPartition
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from lexgan_workers.kafka.record_parsing import parse_records

PARTITION = TopicPartition("posts", 3)

contents = st.none() | st.binary(max_size=300)
record_lists = st.lists(
    st.tuples(
        st.integers(0, 2**62), contents, contents, st.lists(st.tuples(st.text(), contents), max_size=2)
    ),
    min_size=1,
    max_size=5,
)


def build_batch(records):
    """Return kafka-python's batch and its payload. The offsets have gaps, as after compaction."""
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, batch_size=2**20)
    for index, record in enumerate(records):
        builder.append(100 * index, *record)
    buffer = bytes(builder.build())
    return DefaultRecordBatch(buffer), buffer[DefaultRecordBatch.HEADER_STRUCT.size :]


@given(record_lists)
def test_records_equal_those_that_kafka_python_parses(records):
    batch, payload = build_batch(records)

    parsed_records = parse_records(payload, len(records), PARTITION, 7, batch.first_timestamp, False)

    assert [(record.offset - 7, record.timestamp, record.key, record.value) for record in parsed_records] == [
        (record.offset, record.timestamp, record.key, record.value) for record in batch
    ]
    assert {(record.topic, record.partition) for record in parsed_records} == {PARTITION}


def test_log_append_time_replaces_the_producer_timestamps():
    _, payload = build_batch([(10, None, b"a", []), (20, None, b"b", [])])

    assert [record.timestamp for record in parse_records(payload, 2, PARTITION, 0, 99, True)] == [99, 99]


@given(record_lists, st.data())
def test_truncated_payload_or_wrong_record_count_is_an_error(records, data):
    _, payload = build_batch(records)
    truncated_payload = payload[: data.draw(st.integers(0, len(payload) - 1))]
    wrong_count = data.draw(st.integers(-(2**31), 2**31).filter(lambda count: count != len(records)))

    for arguments in ((truncated_payload, len(records)), (payload, wrong_count)):
        with pytest.raises(CorruptRecordError):
            parse_records(*arguments, PARTITION, 0, 0, False)


@given(record_lists, st.data())
def test_overwritten_bytes_give_an_error_or_values_that_do_not_overlap(records, data):
    payload = bytearray(build_batch(records)[1])
    start = data.draw(st.integers(0, len(payload) - 1))
    replacement = data.draw(st.binary(min_size=1, max_size=12))
    payload[start : start + len(replacement)] = replacement

    with suppress(CorruptRecordError):
        parsed_records = parse_records(bytes(payload), len(records), PARTITION, 0, 0, False)
        content_bytes = sum(len(record.key or b"") + len(record.value or b"") for record in parsed_records)
        assert content_bytes <= len(payload) - 7 * len(records)
