"""Concurrent delivery of different stories' events, and the offsets that can be committed."""

import asyncio
from collections import OrderedDict, defaultdict, deque
from collections.abc import Awaitable, Callable

from kafka.consumer.fetcher import ConsumerRecord

from lexgan_workers.actions.events import ActionEvent, decode_action_events
from lexgan_workers.kafka.group_consumer import PollResult
from lexgan_workers.kafka.offsets import Checkpoints, OffsetCheckpoint

MAX_CONCURRENT_DELIVERIES = 16

type DeliverFunction = Callable[[ActionEvent, ConsumerRecord], Awaitable[None]]


class StoryDispatcher:
    """Calls `deliver_event` for each added event, and for a story's next event only after it returns."""

    def __init__(self, task_group: asyncio.TaskGroup, deliver_event: DeliverFunction) -> None:
        self._task_group = task_group
        self._deliver_event = deliver_event
        self._semaphore = asyncio.Semaphore(MAX_CONCURRENT_DELIVERIES)
        self._tasks: set[asyncio.Task[None]] = set()
        self._events_by_story: dict[str, deque[tuple[ActionEvent, ConsumerRecord]]] = {}
        # For each partition id, the timestamp in milliseconds of each unfinished offset, in offset order.
        self._pending_timestamps: dict[int, OrderedDict[int, int]] = defaultdict(OrderedDict)
        self._polled_checkpoints: Checkpoints = {}

    @property
    def pending_count(self) -> int:
        return sum(map(len, self._pending_timestamps.values()))

    def add_poll_result(self, poll_result: PollResult) -> None:
        self._polled_checkpoints |= poll_result.checkpoints
        for event, record in decode_action_events(poll_result.records):
            self._pending_timestamps[record.partition][record.offset] = record.timestamp
            if event.story not in self._events_by_story:
                self._events_by_story[event.story] = deque()
                task = self._task_group.create_task(self._deliver_story(event.story))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)
            self._events_by_story[event.story].append((event, record))

    def get_checkpoints(self) -> Checkpoints:
        """Return each partition's first unfinished offset, or else the end of what was polled."""
        return {
            partition: OffsetCheckpoint(next(iter(pending_offsets)))
            if (pending_offsets := self._pending_timestamps[partition.partition])
            else checkpoint
            for partition, checkpoint in self._polled_checkpoints.items()
        }

    def get_oldest_pending_time(self) -> float | None:
        """Return the Unix time of the oldest unfinished event, if there is one."""
        timestamps_ms = [
            next(iter(pending.values())) for pending in self._pending_timestamps.values() if pending
        ]
        return min(timestamps_ms) / 1000 if timestamps_ms else None

    def cancel_deliveries(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _deliver_story(self, story_key: str) -> None:
        events = self._events_by_story[story_key]
        while events:
            event, record = events.popleft()
            async with self._semaphore:
                await self._deliver_event(event, record)
            del self._pending_timestamps[record.partition][record.offset]
        del self._events_by_story[story_key]
