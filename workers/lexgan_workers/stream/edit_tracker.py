"""Detection of the edits that make a flagged post pass. Without them, the queue would keep its old text."""

import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice

import msgspec
from kafka.consumer.fetcher import ConsumerRecord

from lexgan.feeds.post import Post
from lexgan.inference.verdict import Score, Verdict
from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.feedback.deletion_consumer import find_history_start_offsets
from lexgan_workers.kafka.offsets import PartitionOffsets
from lexgan_workers.kafka.topic_reader import POLL_BATCH_SIZE, open_topic_reader
from lexgan_workers.messages import DECODE_ERRORS
from lexgan_workers.settings import Settings

# The tracker remembers at least this many of the newest flags, and at most twice as many.
TRACKED_POST_COUNT = 200_000
LINGER_SECONDS = 1  # The delay after a partial batch. Fewer, larger batches cost the stream less.


class _FlaggedPost(msgspec.Struct, gc=False):
    """The tracked keys of a verdict."""

    id: str
    story: str
    decision: str
    platform: str | None = None


_decode_flagged_post = msgspec.json.Decoder(_FlaggedPost).decode


class EditTracker(RetryingThread):
    """Remembers the story of each recently flagged or anomalous post.

    Its thread follows the verdict topics, for the flags of other replicas and of earlier runs.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__("edits")
        self._settings = settings
        self._positions: PartitionOffsets = {}  # A retry resumes from these offsets.
        self._write_lock = threading.Lock()
        self._story_hashes_by_post_hash: dict[int, int] = {}  # Oldest first.

    def find_edits(
        self, posts: Sequence[Post], scores: Sequence[Score], verdicts: Sequence[Verdict]
    ) -> list[int]:
        """Remember the flags in `verdicts`, and return the indices of the `posts` whose story has changed.

        Repeating a call gives the same result.
        """
        self._remember_flags(verdicts)
        story_hashes = self._story_hashes_by_post_hash
        return [
            index
            for index, post in enumerate(posts)
            if (story_hash := story_hashes.get(hash((post.id, post.platform))))
            and story_hash != hash(scores[index].story)
        ]

    def run_until_stopped(self) -> None:
        topics = list(dict.fromkeys([self._settings.flagged_topic, self._settings.anomalous_topic]))
        # This selects the compiled parser too, which matters because each replica reads all replicas' flags.
        with open_topic_reader(self._settings, self._positions, replace_corrupt_batches=True) as reader:
            for topic in topics:
                newest_offsets = find_history_start_offsets(reader, topic, TRACKED_POST_COUNT)
                self._positions.update(newest_offsets | self._positions)
            reader.follow_topics(topics)
            while not self.stop_requested.is_set():
                records = reader.poll()
                self._remember_flags(_decode_flagged_posts(records))
                if len(records) < POLL_BATCH_SIZE // 2:
                    self.stop_requested.wait(LINGER_SECONDS)

    def _remember_flags(self, verdicts: Iterable[Verdict | _FlaggedPost]) -> None:
        new_hashes = {
            hash((verdict.id, verdict.platform)): hash(verdict.story)
            for verdict in verdicts
            if verdict.decision != "passed"
        }
        with self._write_lock:
            story_hashes = self._story_hashes_by_post_hash
            story_hashes.update(new_hashes)
            if len(story_hashes) > 2 * TRACKED_POST_COUNT:
                newest_items = islice(story_hashes.items(), len(story_hashes) - TRACKED_POST_COUNT, None)
                self._story_hashes_by_post_hash = dict(newest_items)


def _decode_flagged_posts(records: Iterable[ConsumerRecord]) -> list[_FlaggedPost]:
    posts = []
    for record in records:
        with suppress(*DECODE_ERRORS):
            posts.append(_decode_flagged_post(record.value or b""))
    return posts
