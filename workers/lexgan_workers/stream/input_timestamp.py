"""The header that gives a verdict its input record's timestamp, which orders versions across partitions."""

import math
from collections.abc import Sequence
from functools import cached_property

from kafka.consumer.fetcher import ConsumerRecord

from lexgan.feeds.post import Source

INPUT_TIMESTAMP_HEADER = "lexgan-input-timestamp"  # Unix milliseconds, as a decimal number.


class InputTimestamps:
    """The timestamps of a batch's input `records`."""

    def __init__(self, records: Sequence[ConsumerRecord]) -> None:
        self._records = records

    def create_header(self, source: Source | None) -> tuple[str, bytes]:
        """Return the header for a verdict on the record at `source`."""
        assert source
        return INPUT_TIMESTAMP_HEADER, b"%d" % self._timestamps_by_position[source.partition, source.offset]

    @cached_property
    def _timestamps_by_position(self) -> dict[tuple[int, int], int]:
        return {(record.partition, record.offset): record.timestamp for record in self._records}


def get_input_time(verdict_record: ConsumerRecord) -> float:
    """Return the Unix time of the input record behind `verdict_record`, or infinity if it is unknown."""
    for name, value in verdict_record.headers:
        if name == INPUT_TIMESTAMP_HEADER and value and value.isdigit():
            return float(value) / 1000
    return math.inf
