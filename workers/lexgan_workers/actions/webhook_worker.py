"""The thread that delivers the actions topic to the webhook, at least once and in order for each story."""

import asyncio
import time
from collections import Counter
from functools import partial

import structlog
from kafka import KafkaConsumer
from kafka.consumer.fetcher import ConsumerRecord

from lexgan_workers.actions.events import ActionEvent
from lexgan_workers.actions.undelivered import set_aside_event
from lexgan_workers.actions.webhook_client import open_webhook_client
from lexgan_workers.actions.webhook_dispatcher import StoryDispatcher
from lexgan_workers.actions.webhook_retries import RetryingSender
from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.kafka.clients import open_consumer
from lexgan_workers.kafka.group_consumer import GroupConsumer, PollResult
from lexgan_workers.kafka.offsets import Checkpoints
from lexgan_workers.kafka.webhook_group import create_webhook_consumer_config
from lexgan_workers.settings import Settings

# Fetching pauses while this many events await delivery.
MAX_PENDING_EVENTS = 50_000

log = structlog.get_logger()


class WebhookWorker(RetryingThread):
    """A member of the webhook's consumer group. An offset is committed once all before it are finished.

    Attributes:
        counts: The `delivered` and `set_aside` events and the `failed` requests since the thread started.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__("webhook")
        self.counts = Counter(delivered=0, set_aside=0, failed=0)
        self._settings = settings
        self._oldest_pending_time: float | None = None

    def get_delay_seconds(self) -> float:
        """Return the age of the oldest event that awaits delivery, or 0 if there is none."""
        oldest_pending_time = self._oldest_pending_time
        return max(time.time() - oldest_pending_time, 0) if oldest_pending_time else 0

    def run_until_stopped(self) -> None:
        settings = self._settings
        config = create_webhook_consumer_config(settings)
        with open_consumer(settings, group_id=config.group_id) as kafka_consumer:
            consumer = GroupConsumer(kafka_consumer, config)
            while not self.stop_requested.is_set():
                if poll_result := consumer.poll():
                    try:
                        asyncio.run(self._deliver_until_rebalance(poll_result, consumer, kafka_consumer))
                    except ExceptionGroup as error_group:
                        raise error_group.exceptions[0] from None

    async def _deliver_until_rebalance(
        self, first_poll_result: PollResult, consumer: GroupConsumer, kafka_consumer: KafkaConsumer
    ) -> None:
        """Deliver events until a stop or a rebalance, after which `consumer` resumes from the commits."""
        async with open_webhook_client(self._settings) as client, asyncio.TaskGroup() as task_group:
            sender = RetryingSender(client, lambda: self.counts.update(failed=1))
            dispatcher = StoryDispatcher(task_group, partial(self._deliver_event, sender))
            dispatcher.add_poll_result(first_poll_result)
            committed_checkpoints: Checkpoints = {}
            while not self.stop_requested.is_set():
                # A paused consumer still polls, to stay in the group.
                is_full = dispatcher.pending_count >= MAX_PENDING_EVENTS
                (kafka_consumer.pause if is_full else kafka_consumer.resume)(*kafka_consumer.assignment())
                poll_result = await asyncio.to_thread(consumer.poll)
                if (
                    not consumer.has_joined
                    or kafka_consumer.group_metadata() != first_poll_result.group_metadata
                ):
                    break
                if poll_result:
                    dispatcher.add_poll_result(poll_result)
                self._oldest_pending_time = dispatcher.get_oldest_pending_time()
                if (checkpoints := dispatcher.get_checkpoints()) != committed_checkpoints:
                    await asyncio.to_thread(consumer.commit, checkpoints)
                    committed_checkpoints = checkpoints
            dispatcher.cancel_deliveries()
        kafka_consumer.resume(*kafka_consumer.assignment())
        self._oldest_pending_time = None

    async def _deliver_event(
        self, sender: RetryingSender, event: ActionEvent, record: ConsumerRecord
    ) -> None:
        result = await sender.deliver_event(event.event_id, record.value)
        if not result.is_accepted:
            await asyncio.to_thread(set_aside_event, self._settings, event, record, result.description)
            log.error("webhook_event_set_aside", event_id=event.event_id, reason=result.description)
        self.counts["delivered" if result.is_accepted else "set_aside"] += 1
