"""Reading the newest posts of the input topic, outside the stream's consumer group."""

from collections.abc import Iterator

from lexgan.feeds.post import Post
from lexgan_workers.kafka.topic_reader import TopicReader
from lexgan_workers.settings import Settings
from lexgan_workers.stream.decoded_batch import DecodedBatch

# Limits on `DecodedBatch.cost`, which is about one per ASCII character.
MAX_MEAN_RECORD_COST = 2000
MAX_POLL_COST = 8_000_000


def read_recent_posts(settings: Settings, reader: TopicReader, record_count: int) -> Iterator[list[Post]]:
    """Yield the posts of at most `record_count` newest records, divided equally among non-empty partitions.

    Very long posts end a batch, and the whole read, early.
    """
    log_start_offsets, end_offsets = reader.get_offset_range(settings.input_topic)
    partitions = [partition for partition, end in end_offsets.items() if end > log_start_offsets[partition]]
    start_offsets = {
        partition: max(end_offsets[partition] - record_count // len(partitions), log_start_offsets[partition])
        for partition in partitions
    }
    decoder = settings.create_decoder()
    remaining_cost = record_count * MAX_MEAN_RECORD_COST
    for records in reader.read_range(start_offsets, end_offsets) if partitions else ():
        batch = DecodedBatch(records, decoder, MAX_POLL_COST)
        yield batch.posts
        remaining_cost -= batch.cost
        if remaining_cost < 0:
            return
