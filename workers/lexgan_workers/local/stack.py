"""`lexgan local`: runs Kafka, with the topics created, and Redis until interrupted."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import SecretStr

from lexgan_workers.kafka.admin import create_missing_topics
from lexgan_workers.local.servers import ServerProcess, create_kafka_server, create_redis_server
from lexgan_workers.settings import Settings
from lexgan_workers.sockets import require_free_port

PARTITION_COUNT = 4
PASSED_TOPIC = "posts.passed"
LIVENESS_CHECK_INTERVAL_SECONDS = 0.5


def run_local_stack(settings: Settings, kafka_port: int, redis_port: int) -> None:
    """Run both servers until interrupted. Raise LexganError if a port is in use or a server exits."""
    require_free_port(kafka_port, "--kafka-port")
    require_free_port(redis_port, "--redis-port")
    with (
        create_temporary_directory() as directory,
        create_redis_server(directory, redis_port) as redis,
        create_kafka_server(directory, kafka_port) as kafka,
    ):
        topics = list(dict.fromkeys([*settings.topics, PASSED_TOPIC]))
        local_settings = create_local_settings(
            kafka.address,
            redis,
            feedback_topic=settings.feedback_topic,
            feedback_days=settings.feedback_days,
            actions_topic=settings.actions_topic,
            claims_topic=settings.claims_topic,
        )
        create_topics(local_settings, topics)
        print(f"Topics: {', '.join(topics)}")
        print(f"export LEXGAN_KAFKA_SERVERS={kafka.address} LEXGAN_REDIS_URL=redis://{redis.address}")
        print("Kafka and Redis are ready. Ctrl-C stops them and deletes their data.", flush=True)
        while True:
            kafka.check_running()
            redis.check_running()
            time.sleep(LIVENESS_CHECK_INTERVAL_SECONDS)


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    with TemporaryDirectory(prefix="lexgan-") as directory:
        yield Path(directory)


def create_local_settings(kafka_address: str, redis: ServerProcess | None, **overrides: Any) -> Settings:
    """Return the default settings with these servers and `overrides`.

    The user's environment and config file are not read, because they may point at production.
    """
    redis_url = SecretStr(f"redis://{redis.address}") if redis else None
    return Settings.model_construct(kafka_servers=(kafka_address,), redis_url=redis_url, **overrides)


def create_topics(settings: Settings, topics: Iterable[str]) -> None:
    """Create each of `topics` that does not exist, with `PARTITION_COUNT` partitions."""
    create_missing_topics(settings, list(topics), PARTITION_COUNT)
