"""The records of the claims topic, which is compacted and keyed by claim id, and their materialised view."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import msgspec
import structlog
from kafka.consumer.fetcher import ConsumerRecord

from lexgan.datasets.claims import Claim
from lexgan_workers.messages import DECODE_ERRORS, Message

log = structlog.get_logger()


class _ClaimRecord(msgspec.Struct, gc=False):
    """A claim, or with a null `text` its removal.

    A removal is not a tombstone. If partitions were added since the import, the claim and its removal are
    in different partitions, and the claim would return once Kafka dropped the tombstone.
    """

    id: str
    text: str | None
    title: str | None = None
    url: str | None = None
    rating: str | None = None
    schema: Literal[1] = 1


class _Entry(NamedTuple):
    claim: Claim | None
    partition: int
    timestamp_ms: int


_record_decoder = msgspec.json.Decoder(_ClaimRecord)


def encode_claim(claim: Claim) -> Message:
    record = _ClaimRecord(claim.id, claim.text, claim.title, claim.url, claim.rating)
    return Message(claim.id.encode(), msgspec.json.encode(record))


def encode_claim_removal(claim_id: str) -> Message:
    return Message(claim_id.encode(), msgspec.json.encode(_ClaimRecord(claim_id, text=None)))


class ClaimTable:
    """The latest record for each claim id: by offset within a partition, and by timestamp across them."""

    def __init__(self) -> None:
        self._entries_by_id: dict[str, _Entry] = {}

    def apply_records(self, records: Iterable[ConsumerRecord]) -> None:
        for record in records:
            try:
                claim_id, claim = _decode_claim_record(record)
            except DECODE_ERRORS:
                log.warning("claim_unreadable", partition=record.partition, offset=record.offset)
                continue
            entry = self._entries_by_id.get(claim_id)
            if not entry or entry.partition == record.partition or entry.timestamp_ms <= record.timestamp:
                self._entries_by_id[claim_id] = _Entry(claim, record.partition, record.timestamp)

    def get_claims(self) -> list[Claim]:
        """Return the current claims by id, so that every replica has them in the same order."""
        return [claim for key in sorted(self._entries_by_id) if (claim := self._entries_by_id[key].claim)]


def _decode_claim_record(record: ConsumerRecord) -> tuple[str, Claim | None]:
    """Return the claim id, and the claim or None for a removal. Another producer's tombstone is a removal."""
    if not record.value:
        return (record.key or b"").decode(), None
    value = _record_decoder.decode(record.value)
    return value.id, Claim(value.id, value.text, value.title, value.url, value.rating) if value.text else None
