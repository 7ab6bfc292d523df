"""Decoding, scoring and routing one batch. Nothing here writes to Kafka or Redis."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kafka.consumer.fetcher import ConsumerRecord
from msgspec.json import encode as encode_json
from msgspec.structs import replace

from lexgan import Moderator
from lexgan.feeds.messages import Decoder
from lexgan.feeds.post import Post
from lexgan.inference.verdict import Score, Verdict
from lexgan_workers.messages import Message
from lexgan_workers.settings import Settings
from lexgan_workers.stats.audit import create_audit_messages
from lexgan_workers.stats.origin import create_origin_header
from lexgan_workers.storage.score_cache import ScoreCache, ScoreLookupResult
from lexgan_workers.stream.decoded_batch import DecodedBatch
from lexgan_workers.stream.edit_tracker import EditTracker
from lexgan_workers.stream.input_timestamp import InputTimestamps
from lexgan_workers.stream.routing import RoutedBatch, route_batch

# A batch ends with the record that takes the total cost of its posts past this. One record can decode to
# many times its size, so the consumer's limit on input bytes doesn't bound a batch's time or memory.
MAX_BATCH_COST = 2_000_000
# The starter model flags, passes and diverts these. No real post has their text, so none is in the cache.
CONTROL_TEXTS = (
    "BREAKING: police confirm gunman holding at least 10 hostages, reports say (control post)",
    "good morning everyone, coffee first (control post)",
    "صباح الخير يا أصدقاء، الجو جميل اليوم وسأذهب إلى السوق مع عائلتي (control post)",
)


class ProcessedBatch(NamedTuple):
    """The results of each step for one batch. `seconds` is their total duration."""

    decoded: DecodedBatch
    lookup: ScoreLookupResult
    routed: RoutedBatch
    seconds: float


@dataclass(frozen=True)
class BatchPipeline:
    """Turns records into output messages with one model. `size_limits` is in bytes, by output topic."""

    settings: Settings
    decoder: Decoder
    moderator: Moderator
    score_cache: ScoreCache
    size_limits: Mapping[str, int]
    audit_rate: float
    edit_tracker: EditTracker

    def process_records(self, records: Sequence[ConsumerRecord]) -> ProcessedBatch:
        """Process the leading `records` that fit `MAX_BATCH_COST`, and at least one."""
        start_time = time.monotonic()
        return self._score_and_route(DecodedBatch(records, self.decoder, MAX_BATCH_COST), start_time)

    def reject_record(self, record: ConsumerRecord, reason: str) -> ProcessedBatch:
        """Return a batch with the dead letter of `record`, which is not decoded."""
        return self._score_and_route(DecodedBatch.from_rejection(record, reason), time.monotonic())

    def run_self_test(self) -> None:
        """Process `CONTROL_TEXTS`. An exception or a crash here is not caused by an input record."""
        blank_record = ConsumerRecord._make([None] * len(ConsumerRecord._fields))
        # `edit_tracker` remembers the flagged ids, so no real post may have one of them.
        records = [
            blank_record._replace(
                topic="control",
                partition=0,
                offset=offset,
                timestamp=0,
                value=encode_json({"id": text, "text": text}),
            )
            for offset, text in enumerate(CONTROL_TEXTS)
        ]
        self._score_and_route(DecodedBatch(records, Decoder()), time.monotonic())

    def _score_and_route(self, batch: DecodedBatch, start_time: float) -> ProcessedBatch:
        texts = [post.text for post in batch.posts]
        lookup = self.score_cache.get_or_compute_scores(texts, self.moderator.version, self.moderator.score)
        verdicts = self.moderator.decide(batch.posts, lookup.scores, bool(self.settings.passed_topic))
        timestamps = InputTimestamps(batch.records)
        routed_batch = route_batch(batch, verdicts, timestamps, self.settings, self.size_limits)
        self._add_audit_messages(routed_batch, timestamps, batch.posts, lookup.scores)
        self._add_edit_messages(routed_batch, timestamps, batch.posts, lookup.scores, verdicts)
        return ProcessedBatch(batch, lookup, routed_batch, time.monotonic() - start_time)

    def _add_edit_messages(
        self,
        routed: RoutedBatch,
        timestamps: InputTimestamps,
        posts: Sequence[Post],
        scores: Sequence[Score],
        verdicts: Sequence[Verdict],
    ) -> None:
        """Add the passed edits of flagged posts to `routed`. One that is too large loses its content."""
        if not (indices := self.edit_tracker.find_edits(posts, scores, verdicts)):
            return
        topic = self.settings.edited_topic
        for verdict in self.moderator.decide([posts[i] for i in indices], [scores[i] for i in indices]):
            if verdict.decision == "passed" and verdict.source not in routed.dead_letter_reasons:
                headers = [create_origin_header(self.settings), timestamps.create_header(verdict.source)]
                message = Message(verdict.id.encode(), encode_json(verdict), headers)
                if message.size_bytes > self.size_limits[topic]:
                    empty_verdict = replace(verdict, text="", fields=None, feedback=None)
                    message = Message(message.key, encode_json(empty_verdict), headers)
                routed.messages_by_topic.setdefault(topic, []).append(message)
                routed.verdict_messages.append(message)

    def _add_audit_messages(
        self, routed: RoutedBatch, timestamps: InputTimestamps, posts: Sequence[Post], scores: Sequence[Score]
    ) -> None:
        """Add the sampled posts to `routed`. One that is too large is omitted, and is not a dead letter."""
        topic = self.settings.audit_topic
        outputs = create_audit_messages(posts, scores, self.moderator, self.audit_rate, self.settings)
        for source, audit_message in outputs:
            headers = [*(audit_message.headers or ()), timestamps.create_header(source)]
            message = replace(audit_message, headers=headers)
            if source not in routed.dead_letter_reasons and message.size_bytes <= self.size_limits[topic]:
                routed.messages_by_topic.setdefault(topic, []).append(message)
                routed.counts["audited"] += 1
