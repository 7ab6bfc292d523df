"""Reading a spreading story's post from the input topic, because passed posts are stored nowhere else."""

from kafka import TopicPartition

from lexgan.feeds.messages import Decoder, RejectedError
from lexgan.feeds.post import Post, Source
from lexgan.text.story_key import compute_story_key
from lexgan_workers.kafka.topic_reader import TopicReader


def read_story_post(
    reader: TopicReader, decoder: Decoder, story_key: str, source: Source
) -> tuple[Post, float] | None:
    """Return the post of `story_key` in the record at `source`, with the record's Unix time, if it exists."""
    partition = TopicPartition(source.topic, source.partition)
    for records in reader.read_range({partition: source.offset}, {partition: source.offset + 1}):
        for record in records:
            try:
                decoded = decoder.decode(record.value, source)
            except RejectedError:
                return None
            for post in decoded if isinstance(decoded, list) else ():
                if compute_story_key(post.text) == story_key:
                    return post, record.timestamp / 1000
    return None
