"""Building each output topic's messages from a batch: verdicts, delete notices and dead letters."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from kafka.consumer.fetcher import ConsumerRecord
from msgspec.json import encode as encode_json

from lexgan.feeds.post import Source
from lexgan.inference.verdict import Verdict, count_decisions
from lexgan_workers.formats.delete_notice import encode_delete_notice
from lexgan_workers.kafka.workarounds.record_batches import CORRUPT_VALUE
from lexgan_workers.messages import Message
from lexgan_workers.settings import Settings
from lexgan_workers.stream.decoded_batch import DecodedBatch, get_record_source
from lexgan_workers.stream.input_timestamp import InputTimestamps

# A dead letter's `reason` header is truncated to this many characters.
MAX_REASON_LENGTH = 300

# The input record's source, the output topic and the message. One is created for each post, and a plain
# tuple is several times cheaper to create than a named one.
_Output = tuple[Source | None, str, Message]


class RoutedBatch(NamedTuple):
    """The outputs of one batch.

    Attributes:
        verdict_messages: The messages in `messages_by_topic` that are verdicts.
        dead_letter_reasons: The reason, for each input record that goes to the dead-letter topic.
        counts: The batch's increments to the stream's counters.
    """

    messages_by_topic: dict[str, list[Message]]
    verdict_messages: list[Message]
    dead_letter_reasons: dict[Source | None, str]
    counts: Counter[str]


def route_batch(
    batch: DecodedBatch,
    verdicts: Sequence[Verdict],
    timestamps: InputTimestamps,
    settings: Settings,
    size_limits: Mapping[str, int],
) -> RoutedBatch:
    """Encode the outputs of `batch` and assign them to topics. A post without a verdict has passed.

    If any output of a record exceeds its topic's entry in `size_limits`, the record becomes a dead letter
    and none of its outputs is published, so that replaying it creates no duplicates.
    """
    verdict_outputs = _encode_verdicts(verdicts, timestamps, settings)
    delete_notice_outputs: list[_Output] = [
        (source, settings.deleted_topic, encode_delete_notice(deletion, source))
        for source, deletion in batch.deletions.items()
    ]
    outputs = verdict_outputs + delete_notice_outputs
    dead_letter_reasons = dict(chain(batch.rejections.items(), _find_oversized_outputs(outputs, size_limits)))

    messages_by_topic = defaultdict(list)
    for source, topic, message in outputs:
        if source not in dead_letter_reasons:
            messages_by_topic[topic].append(message)
    if dead_letter_reasons:
        messages_by_topic[settings.dead_topic] += [
            create_dead_letter(record, reason, size_limits[settings.dead_topic])
            for record in batch.records
            if (reason := dead_letter_reasons.get(get_record_source(record)))
        ]
    verdict_messages = [
        message for source, _, message in verdict_outputs if source not in dead_letter_reasons
    ]
    counts = _count_outputs(batch, verdicts, dead_letter_reasons)
    return RoutedBatch(messages_by_topic, verdict_messages, dead_letter_reasons, counts)


def create_dead_letter(record: ConsumerRecord, reason: str, size_limit: int) -> Message:
    """Return the key and value of `record` with the headers `reason`, `source` and `size`.

    If that exceeds `size_limit` bytes, drop the key and truncate the value. `size` is the original length,
    or -1 if a bad checksum makes it unknown.
    """
    value = record.value or b""
    headers = [
        ("reason", reason[:MAX_REASON_LENGTH].encode(errors="replace")),
        ("source", encode_json(get_record_source(record))),
        ("size", b"%d" % (-1 if record.value is CORRUPT_VALUE else len(value))),
    ]
    message = Message(record.key, value, headers)
    if message.size_bytes <= size_limit:
        return message
    available_bytes = max(size_limit - Message(None, b"", headers).size_bytes, 0)
    return Message(None, value[:available_bytes], headers)


def _encode_verdicts(
    verdicts: Sequence[Verdict], timestamps: InputTimestamps, settings: Settings
) -> list[_Output]:
    """Return an output, keyed by post id, for each verdict whose decision has a topic."""
    topic_by_decision = {
        "flagged": settings.flagged_topic,
        "anomalous": settings.anomalous_topic,
        "passed": settings.passed_topic,
    }
    outputs: list[_Output] = []
    for verdict in verdicts:
        if topic := topic_by_decision[verdict.decision]:
            headers = None if verdict.decision == "passed" else [timestamps.create_header(verdict.source)]
            outputs.append(
                (verdict.source, topic, Message(verdict.id.encode(), encode_json(verdict), headers))
            )
    return outputs


def _find_oversized_outputs(
    outputs: Sequence[_Output], size_limits: Mapping[str, int]
) -> list[tuple[Source | None, str]]:
    """Return the source and a dead letter reason for each of `outputs` that exceeds its topic's limit."""
    return [
        (source, f"too large to publish: {size_bytes} bytes, and '{topic}' accepts {size_limits[topic]}")
        for source, topic, message in outputs
        if (size_bytes := message.size_bytes) > size_limits[topic]
    ]


def _count_outputs(
    batch: DecodedBatch, verdicts: Sequence[Verdict], dead_letter_reasons: Mapping[Source | None, str]
) -> Counter[str]:
    """Return the batch's counters, for which `records == decoded + skipped + dead`."""
    post_count, decoded_count = len(batch.posts), batch.decoded_count
    if dead_letter_reasons:
        verdicts = [verdict for verdict in verdicts if verdict.source not in dead_letter_reasons]
        sources = [post.source for post in batch.posts if post.source not in dead_letter_reasons]
        post_count, decoded_count = len(sources), len(set(sources))
    deleted_count = len(batch.deletions.keys() - dead_letter_reasons.keys())
    counts = count_decisions(verdicts, post_count)
    counts.update(
        records=len(batch.records),
        decoded=decoded_count,
        skipped=batch.textless_count + deleted_count,
        deleted=deleted_count,
        dead=len(dead_letter_reasons),
        posts=post_count,
        trusted=sum([verdict.trusted for verdict in verdicts]),
    )
    return counts
