"""Detecting an input topic in an unsupported format, all of which would otherwise become dead letters."""

from collections import Counter

from lexgan.errors import LexganError
from lexgan_workers.stream.decoded_batch import DecodedBatch, get_record_source

# A topic is rejected once it has at least `MIN_RECORDS_TO_REJECT` records of which the fraction
# `UNDECODABLE_RATE_LIMIT` are undecodable. It is verified if that hasn't happened by `MIN_RECORDS_TO_VERIFY`.
MIN_RECORDS_TO_REJECT = 50
MIN_RECORDS_TO_VERIFY = 100
UNDECODABLE_RATE_LIMIT = 0.95


class UnreadableTopicError(LexganError):
    """Nearly all of the first records on the input topic are undecodable."""


class TopicFormatCheck:
    """Accumulates the decoding results of the first committed records on `topic`.

    Null and empty values are ignored, because they carry no information about the format.
    """

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._record_count = 0
        self._counts_by_reason: Counter[str] = Counter()

    def check_batch(self, batch: DecodedBatch) -> bool:
        """Return whether the committed records and `batch` together verify the topic's format.

        Raises:
            UnreadableTopicError: The undecodable rate has reached `UNDECODABLE_RATE_LIMIT`.
        """
        record_count, counts_by_reason = self._compute_totals(batch)
        rejected_count = counts_by_reason.total()
        if rejected_count >= UNDECODABLE_RATE_LIMIT * record_count and record_count >= MIN_RECORDS_TO_REJECT:
            [(most_common_reason, _)] = counts_by_reason.most_common(1)
            raise UnreadableTopicError(
                f"{rejected_count} of the first {record_count} records on '{self._topic}' are undecodable, "
                f"and lexgan reads only JSON. The most common reason is that {most_common_reason}"
            )
        return record_count >= MIN_RECORDS_TO_VERIFY

    def record_commit(self, batch: DecodedBatch) -> None:
        """Add `batch` to the totals. An uncommitted batch is read again, so it would be counted twice."""
        self._record_count, self._counts_by_reason = self._compute_totals(batch)

    def _compute_totals(self, batch: DecodedBatch) -> tuple[int, Counter[str]]:
        """Return the record count and the rejection counts, including those of `batch`."""
        sources = [get_record_source(record) for record in batch.records if record.value]
        reasons = Counter(reason for source in sources if (reason := batch.rejections.get(source)))
        return self._record_count + len(sources), self._counts_by_reason + reasons
