"""Real Kafka and Redis as child processes, and the settings and environment that point at them."""

import json
import os
import secrets
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from pydantic import SecretStr

from lexgan_workers.local.servers import (
    ServerProcess,
    create_kafka_server,
    create_redis_server,
    run_kafka_cluster,
)
from lexgan_workers.local.stack import create_local_settings, create_temporary_directory, create_topics
from lexgan_workers.settings import Settings
from lexgan_workers.sockets import LOOPBACK_HOST, create_server_socket, find_free_port

LEXGAN_COMMAND = (sys.executable, "-c", "from lexgan_workers.cli import main; main()")
TIMEOUT_SECONDS = 120
POLL_INTERVAL_SECONDS = 0.05
API_TOKEN = secrets.token_urlsafe()
REPOSITORY_ROOT = Path(__file__).parents[2]
TOPIC_KINDS = (
    "input",
    "flagged",
    "anomalous",
    "passed",
    "audit",
    "spread",
    "dead",
    "deleted",
    "feedback",
    "claims",
    "actions",
    "edited",
    "undelivered",
)


def wait_until[T](
    condition: Callable[[], T | None], description: str, timeout_seconds: float = TIMEOUT_SECONDS
) -> T:
    """Call `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {timeout_seconds} seconds waiting for {description}")
        time.sleep(POLL_INTERVAL_SECONDS)
    return result


@dataclass(frozen=True)
class Services:
    kafka: ServerProcess
    redis: ServerProcess
    directory: Path
    other_brokers: tuple[ServerProcess, ...] = ()

    @property
    def brokers(self) -> dict[int, ServerProcess]:
        """All brokers by node id. The first is `kafka`."""
        return dict(enumerate([self.kafka, *self.other_brokers], start=1))

    def create_settings(self, **overrides: Any) -> Settings:
        """Return settings with a new consumer group and newly created topics, including `passed_topic`."""
        group = f"t{uuid.uuid4().hex[:8]}"
        topics = {f"{kind}_topic": f"{group}.{kind}" for kind in TOPIC_KINDS}
        settings = create_local_settings(
            self.kafka.address, self.redis, group=group, api_token=SecretStr(API_TOKEN), **topics
        )
        create_topics(settings, topics.values())
        addresses = tuple(broker.address for broker in self.brokers.values())
        return settings.model_copy(update={"kafka_servers": addresses} | overrides)


@contextmanager
def run_services(kafka_properties: dict[str, object] | None = None) -> Iterator[Services]:
    with (
        create_temporary_directory() as directory,
        create_redis_server(directory, find_free_port()) as redis,
        create_kafka_server(directory, find_free_port(), kafka_properties or {}) as kafka,
    ):
        yield Services(kafka, redis, directory)


@contextmanager
def run_replicated_services(kafka_properties: dict[str, object]) -> Iterator[Services]:
    """Yield services with three brokers, replication factor 3 and `min.insync.replicas` 2."""
    with (
        create_temporary_directory() as directory,
        create_redis_server(directory, find_free_port()) as redis,
        run_kafka_cluster(directory, kafka_properties) as (first_broker, *other_brokers),
    ):
        yield Services(first_broker, redis, directory, tuple(other_brokers))


@contextmanager
def listen_without_responding() -> Iterator[str]:
    """Yield a loopback address that accepts connections and never responds, like a frozen broker."""
    with create_server_socket(LOOPBACK_HOST, 0) as server_socket:
        yield f"{LOOPBACK_HOST}:{server_socket.getsockname()[1]}"


def build_environment(settings: Settings) -> dict[str, str]:
    """Return variables that make a `lexgan` child process load `settings` and start its own Ray."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LEXGAN_")}
    environment.pop("RAY_ADDRESS", None)
    for name, value in settings:
        if isinstance(value, SecretStr):
            value = value.get_secret_value()
        elif isinstance(value, dict):
            value = json.dumps(value, default=SecretStr.get_secret_value)
        elif isinstance(value, tuple):
            value = ",".join(value)
        environment[f"LEXGAN_{name.upper()}"] = "" if value is None else str(value)
    return environment


def get_cpu_seconds(process: psutil.Process) -> float:
    cpu_times = process.cpu_times()
    return cpu_times.user + cpu_times.system


def kill_processes(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
