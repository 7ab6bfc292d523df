"""Decoding a batch of Kafka records into posts, deletions and rejections."""

import math
from collections.abc import Sequence
from typing import Self

from kafka.consumer.fetcher import ConsumerRecord
from msgspec.json import encode as encode_json

from lexgan.feeds.messages import Decoder, Deletion, RejectedError
from lexgan.feeds.post import Post, Source
from lexgan.text.scoring_cost import estimate_scoring_cost
from lexgan_workers.console_output import translate_parameter_names
from lexgan_workers.kafka.workarounds.record_batches import CORRUPT_VALUE

CORRUPT_REASON = "the record's batch on the broker has a bad checksum, so its value is unknown"


class DecodedBatch:
    """The result of decoding the leading `records`, up to the one with which their posts exceed `max_cost`.

    Each record adds to exactly one of `posts`, `deletions`, `rejections` and `textless_count`.

    Attributes:
        records: The records that were decoded.
        posts: The decoded posts. One record may contain several.
        deletions: The notice, for each record that reports a deletion.
        rejections: The reason, for each record that can't be decoded.
        textless_count: The number of valid records that contain no post text.
        cost: The scoring cost of `posts`, plus the size of the data that a record's posts share.
    """

    def __init__(
        self, records: Sequence[ConsumerRecord], decoder: Decoder, max_cost: float = math.inf
    ) -> None:
        self.records = records
        self.posts: list[Post] = []
        self.deletions: dict[Source, Deletion] = {}
        self.rejections: dict[Source, str] = {}
        self.textless_count = 0
        self.cost = 0
        for record_count, record in enumerate(records, 1):
            source = get_record_source(record)
            if record.value is CORRUPT_VALUE:
                self.rejections[source] = CORRUPT_REASON
                continue
            try:
                decoded = decoder.decode(record.value, source)
            except RejectedError as error:
                self.rejections[source] = translate_parameter_names(error.reason)
                continue
            if not isinstance(decoded, list):
                self.deletions[source] = decoded
            elif decoded:
                self.posts += decoded
                self.cost += (
                    estimate_scoring_cost(decoded[0].text)
                    if len(decoded) == 1
                    else _estimate_page_cost(decoded)
                )
                if self.cost > max_cost:
                    self.records = records[:record_count]
                    break
            else:
                self.textless_count += 1

    @property
    def decoded_count(self) -> int:
        """The number of records that contain at least one post."""
        return len(self.records) - len(self.deletions) - len(self.rejections) - self.textless_count

    @classmethod
    def from_rejection(cls, record: ConsumerRecord, reason: str) -> Self:
        """Return a batch that rejects `record` for `reason`, without decoding it."""
        batch = cls([], Decoder())
        batch.records = [record]
        batch.rejections[get_record_source(record)] = reason
        return batch

    def extend(self, other: DecodedBatch) -> None:
        self.records = [*self.records, *other.records]
        self.posts += other.posts
        self.deletions |= other.deletions
        self.rejections |= other.rejections
        self.textless_count += other.textless_count
        self.cost += other.cost


def get_record_source(record: ConsumerRecord) -> Source:
    return Source(record.topic, record.partition, record.offset)


def _estimate_page_cost(posts: list[Post]) -> int:
    """Return the scoring cost of one record's several `posts`, plus their encoded size.

    The posts of a page can share an author or a copied field, which each verdict then repeats.
    """
    return sum([estimate_scoring_cost(post.text) for post in posts]) + len(encode_json(posts))
