"""The consumer group that records which dead letters have been replayed."""

from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.kafka.clients import open_consumer
from lexgan_workers.kafka.group_consumer import ConsumerConfig, GroupConsumer
from lexgan_workers.kafka.offsets import fetch_topic_checkpoints
from lexgan_workers.settings import Settings

RENEWAL_INTERVAL_SECONDS = 3600


def create_replay_consumer_config(settings: Settings) -> ConsumerConfig:
    return ConsumerConfig(
        topic=settings.dead_topic,
        group_id=f"{settings.group}-replay",
        start_position="earliest",
        batch_size=settings.batch_size,
    )


class ReplayOffsetRenewer(RetryingThread):
    """Periodically joins and leaves the replay group, so that its offsets outlive the dead letters.

    Kafka deletes a group's offsets once it has been empty for `offsets.retention.minutes`. The next replay
    would then repeat every retained dead letter. This thread commits nothing.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__("replay_offsets")
        self._settings = settings

    def run_until_stopped(self) -> None:
        while not self.stop_requested.wait(RENEWAL_INTERVAL_SECONDS):
            self.renew_offsets()

    def renew_offsets(self) -> None:
        config = create_replay_consumer_config(self._settings)
        with open_consumer(self._settings, group_id=config.group_id) as kafka_consumer:
            if not fetch_topic_checkpoints(kafka_consumer, config.topic):
                return
            consumer = GroupConsumer(kafka_consumer, config)
            while not (consumer.has_joined or self.stop_requested.is_set()):
                consumer.poll()
