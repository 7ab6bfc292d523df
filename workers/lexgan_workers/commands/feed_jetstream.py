"""The `feed` command for a Bluesky Jetstream, which resumes after disconnections and restarts."""

import random
import time
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import parse_qs, urlencode, urlsplit

import structlog
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from lexgan.errors import LexganError
from lexgan.feeds.files import KeyedMessage
from lexgan.feeds.messages import Decoder, Deletion, RejectedError
from lexgan.feeds.platforms import BLUESKY_POST_COLLECTION
from lexgan_workers.commands.feed import BatchPublisher, open_publisher
from lexgan_workers.commands.jetstream_cursor import MIN_TIMESTAMP_CURSOR, JetstreamCursor, JetstreamEvent
from lexgan_workers.commands.jetstream_journal import BatchJournal
from lexgan_workers.kafka.clients import BrokerError
from lexgan_workers.logging_config import configure_logging
from lexgan_workers.settings import Settings
from lexgan_workers.signals import defer_stop_signals

# How long a batch accepts further events after its first one.
BATCH_LINGER_SECONDS = 0.1
INITIAL_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 30
MAX_EVENT_BYTES = 2**24
SUBSCRIBE_EVENTS_PATH = "/xrpc/network.bsky.jetstream.subscribeEvents"
# The legacy endpoint clamps an old cursor silently. A jump this long on resuming is logged as a gap.
MIN_GAP_MICROSECONDS = 60 * 10**6

log = structlog.get_logger()


def feed_jetstream(settings: Settings, url: str) -> None:
    """Publish the events of the Jetstream at `url` to the input topic until interrupted.

    Raises:
        LexganError: The first connection fails. Later failures are retried with exponential backoff.
    """
    configure_logging(settings)
    decoder = settings.create_decoder()
    cursor = JetstreamCursor(url, settings)
    journal = BatchJournal(cursor.path.with_suffix(".journal"))
    has_connected = False
    backoff_seconds = INITIAL_BACKOFF_SECONDS
    while True:
        start_position = cursor.position
        try:
            journal.recover_batch(settings)
            with (
                open_publisher(settings, _log_dropped_event) as publisher,
                connect(_build_subscription_url(url, start_position), max_size=MAX_EVENT_BYTES) as connection,
            ):
                has_connected = True
                log.info("jetstream_connected", cursor=start_position)
                _publish_events(connection, decoder, publisher, cursor, journal)
        except (WebSocketException, OSError, BrokerError) as error:
            cause = _describe_error(error)
            if "CursorTooOld" in cause and 0 < cursor.position < MIN_TIMESTAMP_CURSOR:
                log.warning("jetstream_gap", cursor=cursor.position, cause="CursorTooOld")
                cursor.rewind_to_oldest()
                continue
            if not has_connected:
                raise LexganError(f"can't feed from {urlsplit(url).hostname}: {cause}") from None
            if cursor.position != start_position:
                backoff_seconds = INITIAL_BACKOFF_SECONDS
            log.warning("jetstream_interrupted", error=cause, retry_seconds=backoff_seconds)
            time.sleep(backoff_seconds * random.uniform(0.5, 1))
            backoff_seconds = min(backoff_seconds * 2, MAX_BACKOFF_SECONDS)


def _describe_error(error: Exception) -> str:
    """Return the message of `error`, with the response body that explains a refused connection."""
    if isinstance(error, InvalidStatus):
        return f"{error}: {bytes(error.response.body[:300]).decode(errors='replace')!r}"
    return str(error)


def _log_dropped_event(error: Exception) -> None:
    log.warning("event_dropped", exc_info=error)


def _publish_events(
    connection: ClientConnection,
    decoder: Decoder,
    publisher: BatchPublisher,
    cursor: JetstreamCursor,
    journal: BatchJournal,
) -> None:
    """Publish batches of new events and advance `cursor` after each, until `connection` or Kafka raises."""
    is_first_batch = True
    while True:
        events = [JetstreamEvent.from_frame(raw) for raw in _receive_batch(connection)]
        if is_first_batch and cursor.time_us and events[0].time_us > cursor.time_us + MIN_GAP_MICROSECONDS:
            log.warning("jetstream_gap", cursor=cursor.position, resume_time_us=events[0].time_us)
        is_first_batch = False
        new_events = []
        for event in events:
            if event.notice in ("OutdatedCursor", "FutureCursor"):
                log.warning("jetstream_gap", cursor=cursor.position, cause=event.notice)
            elif event.notice:
                log.warning("jetstream_notice", notice=event.notice)
            elif not (cursor.is_published(event) or journal.is_published(event)):
                new_events.append(event)
        with defer_stop_signals():
            journal.begin_batch(new_events)
            for event in new_events:
                publisher.add_message(KeyedMessage(_decode_post_id(event.raw, decoder), event.raw))
            publisher.flush()
            cursor.record_published(new_events)
            journal.end_batch(cursor.position)


def _receive_batch(connection: ClientConnection) -> Iterator[bytes]:
    """Block for one event, then yield those that arrive within `BATCH_LINGER_SECONDS`.

    If the connection closes after the first event, the next call raises `ConnectionClosed`.
    """
    yield connection.recv(decode=False)
    deadline = time.monotonic() + BATCH_LINGER_SECONDS
    with suppress(TimeoutError, ConnectionClosed):
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            yield connection.recv(remaining_seconds, decode=False)


def _decode_post_id(raw: bytes, decoder: Decoder) -> str:
    """Return the id of the event's post or deleted post, or an empty string if it has none or is invalid."""
    try:
        decoded = decoder.decode(raw)
    except RejectedError:
        return ""
    if isinstance(decoded, Deletion):
        return decoded.id
    return decoded[0].id if decoded else ""


def _build_subscription_url(url: str, position: int) -> str:
    """Add the cursor to `url`, and a filter for posts unless it has one. A bare host gets the v2 path."""
    url_parts = urlsplit(url)
    path = url_parts.path if url_parts.path.strip("/") else SUBSCRIBE_EVENTS_PATH
    query = parse_qs(url_parts.query)
    if not path.endswith(SUBSCRIBE_EVENTS_PATH):
        query.setdefault("wantedCollections", [BLUESKY_POST_COLLECTION])
    elif "commit" in query.get("kinds", ["commit"]):  # Otherwise the server refuses a collection filter.
        query.setdefault("collections", [BLUESKY_POST_COLLECTION])
    if position:
        query["cursor"] = [str(position)]
    return url_parts._replace(path=path, query=urlencode(query, doseq=True)).geturl()
