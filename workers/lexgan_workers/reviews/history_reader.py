"""Reading of the review history from the actions topic."""

from lexgan_workers.formats.review_event import decode_review_events
from lexgan_workers.kafka.admin import verify_topic_access
from lexgan_workers.kafka.clients import wrap_kafka_errors
from lexgan_workers.kafka.topic_reader import open_topic_reader
from lexgan_workers.reviews.history import ReviewHistory
from lexgan_workers.settings import Settings


def read_history(settings: Settings) -> ReviewHistory:
    """Read the whole actions topic. The caller closes the result."""
    topic = settings.actions_topic
    verify_topic_access(settings, read_topics=[topic])
    history = ReviewHistory(settings.feedback_days)
    with wrap_kafka_errors(f"read '{topic}'"), open_topic_reader(settings) as reader:
        for records in reader.read_to_end(topic):
            history.add_events(decode_review_events(records))
    history.caught_up.set()
    return history
