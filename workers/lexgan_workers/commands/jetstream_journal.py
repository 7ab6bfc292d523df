"""A write-ahead record of the batch that `lexgan feed` is publishing, so that a crash repeats no event."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import structlog
from kafka.errors import TopicAuthorizationFailedError

from lexgan_workers.commands.jetstream_cursor import JetstreamEvent, write_file_atomically
from lexgan_workers.kafka.clients import wrap_kafka_errors
from lexgan_workers.kafka.topic_reader import open_topic_reader
from lexgan_workers.settings import Settings

# A batch's records have timestamps within this margin of its start, even if the broker's clock sets them.
TIMESTAMP_MARGIN = timedelta(seconds=30)

log = structlog.get_logger()


class _JournalState(msgspec.Struct):
    """Both dictionaries map an event's digest to its position.

    Attributes:
        pending_events: The batch that started at `started_at`. Kafka may have any subset of it.
        published_events: The events that Kafka has, but that the cursor has not passed.
    """

    started_at: datetime | None = None
    pending_events: dict[str, int] = msgspec.field(default_factory=dict)
    published_events: dict[str, int] = msgspec.field(default_factory=dict)


class BatchJournal:
    """Finds the events that reached Kafka after the cursor was last saved. Its state is in `path`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._state = _JournalState()
        with suppress(FileNotFoundError, msgspec.DecodeError):
            self._state = msgspec.json.decode(path.read_bytes(), type=_JournalState)

    def is_published(self, event: JetstreamEvent) -> bool:
        return bool(self._state.published_events) and event.digest in self._state.published_events

    def begin_batch(self, events: Sequence[JetstreamEvent]) -> None:
        self._state.started_at = datetime.now(UTC)
        self._state.pending_events = {event.digest: event.position for event in events}
        self._save_state()

    def end_batch(self, cursor_position: int) -> None:
        """Forget the batch, and the events before `cursor_position`. Save the cursor first."""
        published_events = self._state.published_events.items()
        self._state = _JournalState(
            published_events={
                digest: position for digest, position in published_events if position >= cursor_position
            }
        )
        self._save_state()

    def recover_batch(self, settings: Settings) -> None:
        """Search the input topic for the events of a batch that did not end."""
        state = self._state
        if not state.started_at:
            return
        topic = settings.input_topic
        with (
            wrap_kafka_errors(f"read '{topic}'"),
            open_topic_reader(settings, replace_corrupt_batches=True) as reader,
        ):
            try:
                start_offsets, _ = reader.get_offset_range(topic, state.started_at - TIMESTAMP_MARGIN)
                end_offsets, _ = reader.get_offset_range(topic, state.started_at + TIMESTAMP_MARGIN)
                for records in reader.read_range(start_offsets, end_offsets):
                    digests = {JetstreamEvent(record.value or b"").digest for record in records}
                    for digest in digests & state.pending_events.keys():
                        state.published_events[digest] = state.pending_events[digest]
            except TopicAuthorizationFailedError:
                log.warning("jetstream_batch_repeated", cause=f"this user may not read '{topic}'")
        state.started_at = None

    def _save_state(self) -> None:
        write_file_atomically(self._path, msgspec.json.encode(self._state))
