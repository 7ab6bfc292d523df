"""The thread that publishes an event for each post of a confirmed story, and retracts it after an undo."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from contextlib import closing
from datetime import timedelta

from kafka.consumer.fetcher import ConsumerRecord

from lexgan.inference.verdict import Verdict
from lexgan_workers.actions.events import ActionEvent, decode_action_events
from lexgan_workers.actions.ledger import ActionLedger, StoryPost
from lexgan_workers.actions.repost_scanner import RepostScanner
from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.kafka.clients import REQUEST_TIMEOUT_MS, BrokerError, open_consumer
from lexgan_workers.kafka.offsets import PartitionOffsets
from lexgan_workers.kafka.producer import MessageProducer, open_message_producer
from lexgan_workers.kafka.session import uses_transactions
from lexgan_workers.kafka.topic_reader import STALL_TIMEOUT_SECONDS, TopicReader, open_topic_reader
from lexgan_workers.reviews.queue import ReviewQueue
from lexgan_workers.settings import Settings
from lexgan_workers.storage.deletions import get_post_reference

MAX_EVENTS_PER_BATCH = 5000
# While the topic is unavailable, older posts are dropped beyond this count, and read from the queue later.
MAX_BUFFERED_POSTS = 500_000


class ActionPublisher(RetryingThread):
    """Follows the actions topic into a ledger, and publishes the events that the ledger finds missing.

    All HTTP replicas share one transactional id, so only the last to connect can publish. It first reads
    all that its predecessors committed, and so no event is repeated after a crash or during an upgrade.

    Attributes:
        published_counts: The number of events that this thread has published, by action.
        scanner: A thread that the owner must start and stop with this one.
    """

    def __init__(self, settings: Settings, queue: ReviewQueue) -> None:
        super().__init__("actions")
        self.published_counts = Counter(matched=0, retracted=0)
        self._settings = settings
        self._topic = settings.actions_topic
        self._queue = queue
        self._ledger = ActionLedger(
            timedelta(days=settings.feedback_days), queue.deletion_history.match_posts
        )
        self._positions: PartitionOffsets = {}  # A retry resumes from these offsets.
        self._confirmed_stories: set[str] = set()
        self._reviewed_stories: set[str] = set()  # Those whose posts must be read from the queue.
        self._new_posts: deque[StoryPost] = deque(maxlen=MAX_BUFFERED_POSTS)
        self.scanner = RepostScanner(settings, self._confirmed_stories, self._new_posts.extend)
        queue.add_listener(self._add_verdicts)

    def run(self) -> None:
        with closing(self._ledger):
            super().run()

    def run_until_stopped(self) -> None:
        settings = self._settings
        transactional_id = f"{settings.group}-actions" if uses_transactions(settings) else None
        with (
            open_message_producer(settings, [self._topic], transactional_id) as producer,
            open_topic_reader(settings, self._positions) as reader,
        ):
            self._read_to_high_watermarks(reader)
            reader.follow_topics([self._topic])
            self._reviewed_stories |= self._confirmed_stories
            while not self.stop_requested.is_set():
                if events := self._queue.caught_up.is_set() and self._create_missing_events():
                    self._publish_events(producer, events)
                    self._read_until_applied(reader, events)
                else:
                    self._apply_records(reader.poll())

    def _add_verdicts(self, verdicts: Sequence[Verdict]) -> None:
        """Buffer possible reposts, on the queue's thread. At a start, the reviews may not be known yet."""
        self._new_posts.extend(
            _get_story_post(verdict)
            for verdict in verdicts
            if verdict.feedback or verdict.story in self._confirmed_stories
        )

    def _read_to_high_watermarks(self, reader: TopicReader) -> None:
        """Read past the last stable offsets, which another producer's open transaction can hold back."""
        start_offsets, _ = reader.get_offset_range(self._topic)
        with open_consumer(self._settings, isolation_level="read_uncommitted") as consumer:
            end_offsets = consumer.end_offsets(list(start_offsets), REQUEST_TIMEOUT_MS)
        for records in reader.read_range(start_offsets | self._positions, end_offsets):
            self._apply_records(records)
            if self.stop_requested.is_set():
                return

    def _apply_records(self, records: Iterable[ConsumerRecord]) -> list[ActionEvent]:
        events = [event for event, _ in decode_action_events(records)]
        if events:
            self._ledger.apply_events(events)
        self._reviewed_stories.update(event.story for event in events if not event.cause)
        return events

    def _create_missing_events(self) -> list[ActionEvent]:
        """Add the known posts of confirmed stories to the ledger, and return its next events."""
        if self._reviewed_stories:
            confirmed_stories = self._ledger.find_confirmed_stories(self._reviewed_stories)
            self._confirmed_stories -= self._reviewed_stories - confirmed_stories
            # Added first, so that a verdict that the queue stores after its query reaches the buffer.
            self._confirmed_stories |= confirmed_stories
            for story_key in self._queue.filter_queued_stories(confirmed_stories):
                self._ledger.add_posts(map(_get_story_post, self._queue.iterate_story_posts(story_key)))
            if confirmed_stories:
                self.scanner.request_scan()
            self._reviewed_stories.clear()
        new_posts = [self._new_posts.popleft() for _ in range(len(self._new_posts))]
        self._ledger.add_posts((key, post) for key, post in new_posts if key in self._confirmed_stories)
        return self._ledger.create_missing_events(MAX_EVENTS_PER_BATCH)

    def _publish_events(self, producer: MessageProducer, events: Sequence[ActionEvent]) -> None:
        is_transactional = uses_transactions(self._settings)
        if is_transactional:
            producer.begin_transaction()
        producer.publish(self._topic, [event.to_message() for event in events])
        if is_transactional:
            producer.commit_transaction()
        self.published_counts.update(event.action for event in events)

    def _read_until_applied(self, reader: TopicReader, events: Sequence[ActionEvent]) -> None:
        """Poll until the ledger has `events`, which it would otherwise create again."""
        unread_event_ids = {event.event_id for event in events}
        deadline = time.monotonic() + STALL_TIMEOUT_SECONDS
        while unread_event_ids and not self.stop_requested.is_set():
            if time.monotonic() > deadline:
                raise BrokerError(f"reading back {len(unread_event_ids)} events of '{self._topic}' timed out")
            unread_event_ids.difference_update(event.event_id for event in self._apply_records(reader.poll()))


def _get_story_post(verdict: Verdict) -> StoryPost:
    return verdict.story, get_post_reference(verdict)
