"""The consumer group that records which events the webhook has delivered."""

from lexgan_workers.kafka.group_consumer import ConsumerConfig
from lexgan_workers.settings import Settings

POLL_BATCH_SIZE = 2000


def create_webhook_consumer_config(settings: Settings) -> ConsumerConfig:
    return ConsumerConfig(
        topic=settings.actions_topic,
        group_id=f"{settings.group}-webhook",
        start_position="earliest",
        batch_size=POLL_BATCH_SIZE,
    )
