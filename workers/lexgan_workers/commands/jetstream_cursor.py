"""A Jetstream event's position, and the persisted position from which `lexgan feed` resumes."""

from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple, Self

from platformdirs import user_state_path

from lexgan.feeds.json_parsing import RejectedError, get_nested_value, parse_json
from lexgan_workers.settings import Settings

# A cursor from this value up is microseconds since 1970. A lower one is a sequence number.
MIN_TIMESTAMP_CURSOR = 10**15


class JetstreamEvent(NamedTuple):
    """One WebSocket frame.

    Attributes:
        position: The sequence number, or the timestamp on a server that has none. A notice has 0.
        time_us: The timestamp of a legacy event, else 0.
        notice: The name of an info or error frame, such as `OutdatedCursor`.
    """

    raw: bytes
    position: int = 0
    time_us: int = 0
    notice: str | None = None

    @classmethod
    def from_frame(cls, raw: bytes) -> Self:
        try:
            frame = parse_json(raw)
        except RejectedError, RecursionError:
            return cls(raw)

        def get_integer(*keys: str) -> int:
            return value if type(value := get_nested_value(frame, *keys)) is int else 0

        if get_nested_value(frame, "$type") == "error":
            return cls(raw, notice=str(frame.get("error")))
        if str(get_nested_value(frame, "payload", "$type")).endswith("#info"):
            return cls(raw, notice=str(frame["payload"].get("name")))
        time_us = get_integer("time_us")
        return cls(raw, get_integer("payload", "seq") or get_integer("cursor") or time_us, time_us)

    @property
    def digest(self) -> str:
        return blake2b(self.raw, digest_size=8).hexdigest()


class JetstreamCursor:
    """The position of the last event that Kafka acknowledged, persisted per URL, cluster and topic.

    The events of one commit can share a position, and the server replays them all. The cursor therefore also
    holds the digests of those that were published.

    Attributes:
        path: The file that holds the cursor.
        position: 0 before the first event.
        time_us: The last event's timestamp, or 0 if unknown.
    """

    def __init__(self, url: str, settings: Settings) -> None:
        feed_identity = f"{url} {settings.kafka_servers} {settings.input_topic}"
        digest = blake2b(feed_identity.encode(), digest_size=8).hexdigest()
        self.path = user_state_path("lexgan", ensure_exists=True) / f"jetstream-{digest}"
        self.position = 0
        self.time_us = 0
        self._published_digests: set[str] = set()
        with suppress(FileNotFoundError, ValueError, IndexError):
            fields = self.path.read_text().split()
            self.position = int(fields[0])
            self.time_us = int(fields[1]) if len(fields) > 1 else self.position
            self._published_digests = set(fields[2:])

    def is_published(self, event: JetstreamEvent) -> bool:
        """Return whether `event` is a replay. A lower sequence number is not: it is another server's."""
        if event.position == self.position:
            return event.digest in self._published_digests
        return MIN_TIMESTAMP_CURSOR <= event.position < self.position

    def record_published(self, events: list[JetstreamEvent]) -> None:
        """Advance past `events`, and persist the result atomically."""
        for event in events:
            if event.position:
                if event.position != self.position:
                    self._published_digests.clear()
                self.position = event.position
                self.time_us = event.time_us
                self._published_digests.add(event.digest)
        content = f"{self.position} {self.time_us} {' '.join(self._published_digests)}"
        write_file_atomically(self.path, content.encode())

    def rewind_to_oldest(self) -> None:
        """Use the earliest timestamp, which the server clamps to its oldest event."""
        self.position = MIN_TIMESTAMP_CURSOR


def write_file_atomically(path: Path, content: bytes) -> None:
    temporary_path = path.with_suffix(".new")
    temporary_path.write_bytes(content)
    temporary_path.replace(path)
