"""Counting each story's posts in a stream replica, in bounded memory, and publishing the highest counts."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from uuid import uuid4

from msgspec import Struct
from msgspec.json import encode as encode_json

from lexgan.feeds.post import Post, Source
from lexgan.inference.verdict import VERDICT_SCHEMA_VERSION, Score
from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.kafka.producer import open_message_producer
from lexgan_workers.messages import Message
from lexgan_workers.settings import Settings
from lexgan_workers.stats.origin import create_origin_header

SECONDS_PER_MINUTE = 60
# Above this many stories, those with one post are dropped, and at most `MAX_RETAINED_STORIES` are retained.
MAX_COUNTED_STORIES = 30_000
MAX_RETAINED_STORIES = 10_000
PUBLISHED_STORY_COUNT = 100
PUBLISH_INTERVAL_SECONDS = 2


class StoryCount(Struct, frozen=True, gc=False, array_like=True):
    """A lower bound on a story's posts. `source` is the input record of the newest one."""

    story: str
    post_count: int
    source: Source | None


class MinuteCounts(Struct, frozen=True):
    """One replica's highest counts in the Unix minute `minute`. It replaces that minute's earlier records."""

    schema: int
    replica: str
    minute: int
    stories: list[StoryCount]


class SpreadCounter:
    """Counts the posts of each story in the current minute. It is thread safe."""

    def __init__(self) -> None:
        self._replica_name = uuid4().hex[:8]
        self._lock = threading.Lock()
        self._minute = 0
        self._post_counts: Counter[str] = Counter()
        self._sources: dict[str, Source | None] = {}
        self._has_changes = False
        self._previous_minute_counts: list[MinuteCounts] = []  # At most one.

    def record_batch(self, posts: Sequence[Post], scores: Sequence[Score]) -> None:
        """Count the stories of `posts`, which are aligned with `scores`."""
        story_keys = [score.story for score in scores]
        minute = int(time.time() // SECONDS_PER_MINUTE)
        with self._lock:
            if minute != self._minute:
                self._previous_minute_counts = self._summarize_changes()
                self._minute, self._post_counts, self._sources = minute, Counter(), {}
            self._post_counts.update(story_keys)
            self._sources.update(zip(story_keys, [post.source for post in posts], strict=True))
            self._has_changes = True
            if len(self._post_counts) > MAX_COUNTED_STORIES:
                self._drop_infrequent_stories()

    def take_changes(self) -> list[MinuteCounts]:
        """Return the counts of the minutes that changed since the last call."""
        with self._lock:
            changes = self._previous_minute_counts + self._summarize_changes()
            self._previous_minute_counts = []
            return changes

    def _summarize_changes(self) -> list[MinuteCounts]:
        if not self._has_changes:
            return []
        self._has_changes = False
        stories = [
            StoryCount(story_key, post_count, self._sources[story_key])
            for story_key, post_count in self._post_counts.most_common(PUBLISHED_STORY_COUNT)
        ]
        return [MinuteCounts(VERDICT_SCHEMA_VERSION, self._replica_name, self._minute, stories)]

    def _drop_infrequent_stories(self) -> None:
        counts = Counter({story_key: count for story_key, count in self._post_counts.items() if count > 1})
        if len(counts) > MAX_RETAINED_STORIES:
            counts = Counter(dict(counts.most_common(MAX_RETAINED_STORIES)))
        self._post_counts = counts
        self._sources = {story_key: self._sources[story_key] for story_key in counts}


class SpreadPublisher(RetryingThread):
    """Publishes the changes of `counter` to the spread topic, outside the stream's transactions."""

    def __init__(self, settings: Settings) -> None:
        super().__init__("spread")
        self.counter = SpreadCounter()
        self._settings = settings

    def run_until_stopped(self) -> None:
        topic = self._settings.spread_topic
        headers = [create_origin_header(self._settings)]
        with open_message_producer(self._settings, [topic]) as producer:
            is_stopping = False
            while not is_stopping:
                is_stopping = self.stop_requested.wait(PUBLISH_INTERVAL_SECONDS)
                messages = [
                    Message(counts.replica.encode(), encode_json(counts), headers)
                    for counts in self.counter.take_changes()
                ]
                producer.publish(topic, messages)
