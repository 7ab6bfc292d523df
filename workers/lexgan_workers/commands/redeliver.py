"""`lexgan redeliver`: sends the webhook's set-aside events again."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from lexgan.errors import LexganError
from lexgan_workers.actions.events import ActionEvent, decode_action_events
from lexgan_workers.actions.undelivered import update_undelivered_keys
from lexgan_workers.actions.webhook_client import WebhookClient, open_webhook_client
from lexgan_workers.console_output import sanitize_terminal_text
from lexgan_workers.kafka.admin import verify_topic_access
from lexgan_workers.kafka.clients import wrap_kafka_errors
from lexgan_workers.kafka.producer import MessageProducer, open_message_producer
from lexgan_workers.kafka.topic_reader import open_topic_reader
from lexgan_workers.messages import Message
from lexgan_workers.settings import Settings


@dataclass
class _UndeliveredEvent:
    """`is_superseded` is true if a later event decides whether the same post has an action."""

    event: ActionEvent
    body: bytes
    is_superseded: bool = False


def redeliver_events(settings: Settings, dry_run: bool) -> int:
    """Send each set-aside event once, or only list them if `dry_run`. Return 1 if any is refused again.

    A superseded event is discarded: a late `matched` would otherwise reverse its own retraction.
    """
    topic = settings.undelivered_topic
    verify_topic_access(settings, [topic, settings.actions_topic], [] if dry_run else [topic])
    with wrap_kafka_errors(f"use '{topic}' and '{settings.actions_topic}'"):
        events = _read_undelivered_events(settings)
        if dry_run:
            for undelivered in events:
                _print_event(undelivered.event, "superseded" if undelivered.is_superseded else "to send")
            print(f"Set-aside events: {len(events):,}")
            return 0
        with open_message_producer(settings, [topic]) as producer:
            counts = asyncio.run(_send_events(settings, events, producer))
    print(
        f"Delivered {counts['delivered']:,}, superseded {counts['superseded']:,}, failed {counts['failed']:,}"
    )
    return 1 if counts["failed"] else 0


def _read_undelivered_events(settings: Settings) -> list[_UndeliveredEvent]:
    """Return the set-aside events as the actions topic has them, which keeps each story's order."""
    keys: set[bytes] = set()
    events = []
    latest_event_by_post: dict[tuple[str, str, str | None], _UndeliveredEvent] = {}
    with open_topic_reader(settings) as reader:
        for records in reader.read_to_end(settings.undelivered_topic):
            update_undelivered_keys(keys, records)
        for records in reader.read_to_end(settings.actions_topic) if keys else ():
            for event, record in decode_action_events(records):
                post_key = (event.story, event.id, event.platform)
                changes_action = event.action != "dismissed"
                if changes_action and (earlier_event := latest_event_by_post.pop(post_key, None)):
                    earlier_event.is_superseded = earlier_event.event.event_id != event.event_id
                if event.event_id.encode() in keys:
                    keys.remove(event.event_id.encode())
                    events.append(_UndeliveredEvent(event, record.value))
                    if changes_action:
                        latest_event_by_post[post_key] = events[-1]
    return events


async def _send_events(
    settings: Settings, events: Sequence[_UndeliveredEvent], producer: MessageProducer
) -> Counter[str]:
    """Remove each accepted or superseded event from the topic, and count the outcomes."""
    counts: Counter[str] = Counter()
    async with open_webhook_client(settings) as client:
        for undelivered in events:
            outcome = "superseded" if undelivered.is_superseded else await _send_event(client, undelivered)
            counts[outcome] += 1
            if outcome != "failed":
                removal = Message(undelivered.event.event_id.encode(), b"")
                producer.publish(settings.undelivered_topic, [removal])
    return counts


async def _send_event(client: WebhookClient, undelivered: _UndeliveredEvent) -> str:
    """Return `delivered` or `failed`. Raise LexganError if the receiver does not respond."""
    event = undelivered.event
    result = await client.send_event(event.event_id, undelivered.body)
    if result.status is None:
        raise LexganError(f"webhook_url did not respond to event {event.event_id}: {result.description}")
    if result.is_accepted:
        return "delivered"
    _print_event(event, result.description)
    return "failed"


def _print_event(event: ActionEvent, state: str) -> None:
    print(event.event_id, event.action, sanitize_terminal_text(event.id), state, sep="\t")
