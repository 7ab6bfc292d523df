"""Reading of the feedback topic."""

from collections.abc import Iterable, Iterator

import structlog
from kafka.consumer.fetcher import ConsumerRecord

from lexgan_workers.feedback.log import FeedbackLog, LoggedRecord
from lexgan_workers.formats.feedback_record import FeedbackRecord, decode_feedback_record
from lexgan_workers.kafka.topic_reader import open_topic_reader
from lexgan_workers.messages import DECODE_ERRORS
from lexgan_workers.settings import Settings

log = structlog.get_logger()


def decode_feedback_records(consumer_records: Iterable[ConsumerRecord]) -> Iterator[LoggedRecord]:
    """Yield the feedback in `consumer_records`. Log and skip a record that cannot be decoded."""
    for record in consumer_records:
        try:
            feedback_record = decode_feedback_record(record.key, record.value, record.timestamp)
        except DECODE_ERRORS:
            log.warning("feedback_unreadable", partition=record.partition, offset=record.offset)
        else:
            foreign_key = record.key if record.key != feedback_record.topic_key.encode() else None
            yield LoggedRecord(feedback_record, record.partition, record.timestamp, foreign_key)


def read_feedback_log(settings: Settings) -> FeedbackLog:
    """Read the whole feedback topic."""
    feedback_log = FeedbackLog()
    with open_topic_reader(settings) as reader:
        for records in reader.read_to_end(settings.feedback_topic):
            for logged_record in decode_feedback_records(records):
                feedback_log.add_record(logged_record)
    return feedback_log


def read_latest_feedback(settings: Settings) -> dict[str, FeedbackRecord]:
    """Return the latest record of each key on the feedback topic, including retractions."""
    return read_feedback_log(settings).get_records()
