"""The compacted topic of the events that the webhook's receiver refused, keyed by event id."""

from collections.abc import Sequence

from kafka.consumer.fetcher import ConsumerRecord

from lexgan_workers.actions.events import ActionEvent
from lexgan_workers.kafka.producer import open_message_producer
from lexgan_workers.kafka.table_consumer import TableConsumer
from lexgan_workers.messages import Message
from lexgan_workers.settings import Settings


def set_aside_event(settings: Settings, event: ActionEvent, record: ConsumerRecord, reason: str) -> None:
    """Copy the value of `record` to the undelivered topic, with the header `reason`."""
    message = Message(event.event_id.encode(), record.value, [("reason", reason.encode())])
    with open_message_producer(settings, [settings.undelivered_topic]) as producer:
        producer.publish(settings.undelivered_topic, [message])


def update_undelivered_keys(keys: set[bytes], records: Sequence[ConsumerRecord]) -> None:
    """Add the key of each of `records` to `keys`, or remove it if the record's value is empty."""
    for record in records:
        if record.value:
            keys.add(record.key)
        else:
            keys.discard(record.key)


class UndeliveredCounter(TableConsumer):
    """Keeps `event_count`, the number of set-aside events that have not been redelivered."""

    def __init__(self, settings: Settings) -> None:
        super().__init__("undelivered", settings, settings.undelivered_topic)
        self.event_count = 0
        self._keys: set[bytes] = set()

    def update_table(self, records: Sequence[ConsumerRecord]) -> bool:
        update_undelivered_keys(self._keys, records)
        return bool(records)

    def apply_table(self) -> None:
        self.event_count = len(self._keys)
