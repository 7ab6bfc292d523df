"""A compiled parser for the records of a batch in Kafka's message format 2.

The format is described at https://kafka.apache.org/documentation/#recordbatch.
"""

from itertools import repeat

import numpy as np
from kafka import TopicPartition
from kafka.errors import CorruptRecordError
from msgspec import Struct
from numpy.typing import NDArray

from lexgan.array_types import Int64Array
from lexgan.jit import jit_compile

_MIN_RECORD_BYTES = 7
_MAX_VARINT_BITS = 64
_FIELD_COUNT = 6


class InputRecord(Struct, frozen=True, gc=False):
    """The fields of a `ConsumerRecord` that are read from an input record. It is much cheaper to create."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


def parse_records(
    payload: bytes,
    record_count: int,
    partition: TopicPartition,
    base_offset: int,
    base_timestamp_ms: int,
    has_log_append_time: bool,
) -> list[InputRecord]:
    """Return the records in `payload`, the decompressed part of a batch that follows its header.

    With `has_log_append_time`, every record's timestamp is `base_timestamp_ms`.

    Raises:
        CorruptRecordError: `payload` is not exactly `record_count` well-formed records.
    """
    is_valid = 0 <= record_count <= len(payload) // _MIN_RECORD_BYTES
    fields = np.empty((_FIELD_COUNT, record_count * is_valid), np.int64)
    if not (is_valid and _read_record_fields(np.frombuffer(payload, np.uint8), fields)):
        raise CorruptRecordError(f"the batch of {partition} at offset {base_offset} has a malformed record")
    timestamp_deltas, offset_deltas, key_starts, key_ends, value_starts, value_ends = fields.tolist()
    return list(
        map(
            InputRecord,
            repeat(partition.topic),
            repeat(partition.partition),
            [base_offset + delta for delta in offset_deltas],
            [base_timestamp_ms + (0 if has_log_append_time else delta) for delta in timestamp_deltas],
            _slice_payload(payload, key_starts, key_ends),
            _slice_payload(payload, value_starts, value_ends),
            strict=False,
        )
    )


def _slice_payload(payload: bytes, starts: list[int], ends: list[int]) -> list[bytes | None]:
    return [payload[start:end] if end >= start else None for start, end in zip(starts, ends, strict=True)]


@jit_compile
def _read_record_fields(payload: NDArray[np.uint8], fields: Int64Array) -> bool:
    """Fill one column of `fields` for each record, and return whether `payload` is well-formed.

    The rows are the timestamp delta, the offset delta, and the start and end of the key and of the value.
    A null ends before its start.
    """
    record_end = 0
    for index in range(fields.shape[1]):
        record_size, position = _read_varint(payload, record_end)
        if not 0 < record_size <= len(payload) - position:
            return False
        record_end = position + record_size
        fields[0, index], position = _read_varint(payload, position + 1)  # The first byte is unused.
        fields[1, index], position = _read_varint(payload, position)
        for row in (2, 4):
            size, position = _read_varint(payload, position)
            if max(size, 0) >= record_end - position:  # The headers must follow, and are skipped.
                return False
            fields[row, index] = position
            fields[row + 1, index] = position + max(size, -1)
            position += max(size, 0)
    return record_end == len(payload)


@jit_compile
def _read_varint(payload: NDArray[np.uint8], position: int) -> tuple[int, int]:
    """Return the zigzag-encoded integer at `position` and its end, which is out of range if invalid."""
    encoded_value = 0
    for shift in range(0, _MAX_VARINT_BITS, 7):
        if position >= len(payload):
            break
        byte = int(payload[position])
        position += 1
        encoded_value |= (byte & 0x7F) << shift
        if byte < 0x80:
            magnitude = (encoded_value >> 1) & 0x7FFF_FFFF_FFFF_FFFF
            return magnitude ^ -(encoded_value & 1), position
    return 0, len(payload) + 1
