"""Copies reviews and a sample of the input topic from Kafka to the archive, and applies deletions."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import batched, chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from kafka.consumer.fetcher import ConsumerRecord
from msgspec.structs import replace

from lexgan.feeds.messages import Decoder
from lexgan_workers.feedback.reader import read_latest_feedback
from lexgan_workers.feedback.reviewed_post import get_reviewed_post, get_story_key, remove_post_text
from lexgan_workers.formats.delete_notice import decode_delete_notices
from lexgan_workers.formats.feedback_record import FeedbackRecord
from lexgan_workers.kafka.admin import verify_topic_access
from lexgan_workers.kafka.clients import wrap_kafka_errors
from lexgan_workers.kafka.topic_reader import TopicReader, open_topic_reader
from lexgan_workers.settings import Settings
from lexgan_workers.storage.archive import Archive
from lexgan_workers.storage.cleanup import delete_abandoned_files
from lexgan_workers.storage.deletions import DeletionSet, PostReference, parse_post_time
from lexgan_workers.storage.object_store import require_object_store
from lexgan_workers.stream.decoded_batch import DecodedBatch

MAX_SAMPLE_RECORDS = 20_000  # per sync, over all partitions
MAX_SAMPLE_COST = 50_000_000  # the sample's total `DecodedBatch.cost`, about one per ASCII character
OFFSET_RANGES_PER_PARTITION = 20  # a partition's sample is this many ranges of consecutive offsets
NOTICE_BATCH_SIZE = 200_000


class _SampledPost(NamedTuple):
    reference: PostReference
    row: dict[str, Any]  # keyed by the archive's Parquet column names


def sync_and_prune_archive(settings: Settings, archive: Archive) -> None:
    """Archive the latest reviews and a sample of new posts, apply all deletions, and clean up the store."""
    verify_topic_access(
        settings, read_topics=[settings.input_topic, settings.feedback_topic, settings.deleted_topic]
    )
    # The sample may skip a batch that has a bad checksum. The reader of the delete notices must not.
    with (
        wrap_kafka_errors("archive the feedback and the feed"),
        open_topic_reader(settings, replace_corrupt_batches=True) as sample_reader,
    ):
        record_batches = _sample_new_records(sample_reader, settings.input_topic, archive)
        posts = list(_decode_posts(record_batches, settings.create_decoder()))
    with wrap_kafka_errors("archive the feedback and the feed"), open_topic_reader(settings) as reader:
        latest_feedback = read_latest_feedback(settings)
        for deletions in _read_deletions(reader, settings.deleted_topic):
            posts = [post for post in posts if not deletions.matches(post.reference)]
            latest_feedback |= {
                key: remove_post_text(record)
                for key, record in latest_feedback.items()
                if record.label and deletions.matches(get_reviewed_post(record))
            }
            archive.delete_posts(deletions)
        archive.update_feedback(_convert_to_archive_records(latest_feedback))
        archive.add_posts([post.row for post in posts])

        # The deletion worker may have handled a later notice before these files were written.
        for deletions in _read_deletions(reader, settings.deleted_topic):
            archive.delete_posts(deletions)
    archive.delete_expired_rows(settings.archive_days)
    delete_abandoned_files(require_object_store(settings))


def _convert_to_archive_records(records_by_key: dict[str, FeedbackRecord]) -> dict[str, FeedbackRecord]:
    """Drop the fields that the archive lacks, and turn into retractions the reviews that can't be trained on.

    Those are the reviews without text, and the earlier reviews of their stories, which they replace.
    """
    oldest_first = sorted(records_by_key.values(), key=lambda record: record.created_at)
    deleted_times = {record.story: record.created_at for record in oldest_first if record.is_deleted}
    archive_records = {}
    for key, record in records_by_key.items():
        deleted_time = deleted_times and record.label and deleted_times.get(get_story_key(record))
        if deleted_time and record.created_at <= deleted_time:
            record = replace(record, label=None, text="")
        archive_records[key] = replace(record, story=None, note=None, is_deleted=False)
    return archive_records


def _sample_new_records(reader: TopicReader, topic: str, archive: Archive) -> Iterator[list[ConsumerRecord]]:
    """Yield the records after the last archived offsets, sampled down to about `MAX_SAMPLE_RECORDS`.

    Each partition is split into equal intervals and the end of each is read, including the newest record.
    """
    start_offsets, end_offsets = reader.get_offset_range(topic)
    last_archived_offsets = archive.get_last_offsets()
    for partition, end_offset in end_offsets.items():
        last_archived_offset = last_archived_offsets.get(partition.partition, -1)
        if start_offsets[partition] <= last_archived_offset < end_offset:
            start_offsets[partition] = last_archived_offset + 1

    new_record_count = sum(end_offsets[partition] - start_offsets[partition] for partition in end_offsets)
    sample_rate = MAX_SAMPLE_RECORDS / max(new_record_count, MAX_SAMPLE_RECORDS)
    interval_count = OFFSET_RANGES_PER_PARTITION if sample_rate < 1 else 1
    for partition, end_offset in end_offsets.items():
        boundaries = np.linspace(start_offsets[partition], end_offset, interval_count + 1).round().tolist()
        for interval_start, interval_end in pairwise(boundaries):
            sample_size = np.ceil((interval_end - interval_start) * sample_rate)
            sample_start = int(interval_end - sample_size)
            yield from reader.read_range({partition: sample_start}, {partition: int(interval_end)})


def _decode_posts(record_batches: Iterator[list[ConsumerRecord]], decoder: Decoder) -> Iterator[_SampledPost]:
    """Yield the posts up to `MAX_SAMPLE_COST`. A missing or future timestamp becomes the current time."""
    now_seconds = datetime.now(UTC).timestamp()
    remaining_cost = MAX_SAMPLE_COST
    for records in record_batches:
        seconds_by_offset = {record.offset: record.timestamp / 1000 for record in records}
        batch = DecodedBatch(records, decoder, remaining_cost)
        for post in batch.posts:
            assert post.source
            record_seconds = seconds_by_offset[post.source.offset]
            created_seconds = record_seconds if 0 < record_seconds < now_seconds else now_seconds
            row = {
                "id": post.id,
                "text": post.text,
                "at": datetime.fromtimestamp(created_seconds, UTC),
                "partition": post.source.partition,
                "offset": post.source.offset,
                "platform": post.platform,
                "author_id": post.author_id,
            }
            posted_at = min(parse_post_time(post.created_at), created_seconds)
            yield _SampledPost(PostReference(post.id, post.platform, post.author_id, posted_at), row)
        remaining_cost -= batch.cost
        if remaining_cost < 0:
            return


def _read_deletions(reader: TopicReader, topic: str) -> Iterator[DeletionSet]:
    """Return the notices on `topic` in batches. Each call resumes from the position of `reader`."""
    notices = chain.from_iterable(map(decode_delete_notices, reader.read_to_end(topic)))
    return map(DeletionSet, batched(notices, NOTICE_BATCH_SIZE, strict=False))
