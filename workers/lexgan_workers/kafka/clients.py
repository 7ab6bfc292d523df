"""Context managers for kafka-python's three clients, with their configuration and timeouts."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.errors import KafkaError

from lexgan.errors import LexganError
from lexgan_workers.kafka.security import build_security_config
from lexgan_workers.kafka.workarounds.consumer import skip_fetch_wait_while_buffered
from lexgan_workers.kafka.workarounds.log_filter import install_log_filter
from lexgan_workers.kafka.workarounds.network import construct_client, describe_connection_error
from lexgan_workers.kafka.workarounds.producer import stop_sender_thread
from lexgan_workers.kafka.workarounds.response_classes import pin_response_classes
from lexgan_workers.settings import Settings, redact_secrets

# Bounds one blocking call, with its retries. It outlasts a failover, which takes `broker.session.timeout.ms`
# (9 seconds) and perhaps a controller election.
REQUEST_TIMEOUT_MS = 20_000
POLL_TIMEOUT_MS = 250
CLOSE_TIMEOUT_MS = 2000
# Bounds a read that is blocked by an open transaction. It is long enough for the broker to abort the
# transaction of a crashed replica, whose records and offsets are unstable until then.
OPEN_TRANSACTION_TIMEOUT_MS = 30_000
# The producer sleeps for its retry backoff whenever a transaction closely follows another.
PRODUCER_RETRY_BACKOFF_MS = 10

# The `kafka_options` setting may override these. They are within the ranges that Azure Event Hubs permits:
# https://learn.microsoft.com/azure/event-hubs/apache-kafka-configurations
DEFAULT_CLIENT_CONFIG = {
    "client_id": "lexgan",
    "allow_auto_create_topics": False,
    "bootstrap_timeout_ms": 10_000,
    "request_timeout_ms": 30_000,
    "connections_max_idle_ms": 180_000,
    # A client notices a fenced broker or an added partition within this time.
    "metadata_max_age_ms": 2000,
    "reconnect_backoff_max_ms": 1000,
    "metrics_enabled": False,
    "partition_assignment_strategy": (CooperativeStickyAssignor,),
    "session_timeout_ms": 10_000,
    "heartbeat_interval_ms": 1000,
    "max_poll_interval_ms": 60_000,
    "max_partition_fetch_bytes": 2**21,
    "max_block_ms": REQUEST_TIMEOUT_MS,
    "max_request_size": 1_040_000,
    "batch_size": 2**18,
    "linger_ms": 20,
    # A crashed replica's open transaction blocks every `read_committed` consumer for this long.
    "transaction_timeout_ms": 10_000,
}
# The delivery guarantee depends on these, so `kafka_options` may not override them.
FIXED_CLIENT_CONFIG = {
    "acks": "all",
    "auto_offset_reset": "none",
    "enable_auto_commit": False,
    "isolation_level": "read_committed",
    "group_id": None,
    "transactional_id": None,
}


class BrokerError(LexganError):
    """Kafka is unreachable or misconfigured, or has rejected a request."""


@contextmanager
def open_admin_client(settings: Settings) -> Iterator[KafkaAdminClient]:
    with closing(_create_client(KafkaAdminClient, settings, {})) as admin_client:
        yield admin_client


@contextmanager
def open_consumer(settings: Settings, **config_overrides: Any) -> Iterator[KafkaConsumer]:
    """Yield a consumer, and close it on exit without committing."""
    consumer = _create_client(KafkaConsumer, settings, config_overrides)
    skip_fetch_wait_while_buffered(consumer)
    try:
        yield consumer
    finally:
        consumer.close(autocommit=False, timeout_ms=CLOSE_TIMEOUT_MS)


@contextmanager
def open_producer(settings: Settings, **config_overrides: Any) -> Iterator[KafkaProducer]:
    """Yield a producer, and close it on exit, discarding any unsent records."""
    config_overrides.setdefault("retry_backoff_ms", PRODUCER_RETRY_BACKOFF_MS)
    producer = _create_client(KafkaProducer, settings, config_overrides)
    try:
        yield producer
    finally:
        stop_sender_thread(producer)
        with suppress(KafkaError):
            producer.close(timeout=CLOSE_TIMEOUT_MS / 1000)


@contextmanager
def wrap_kafka_errors(action: str) -> Iterator[None]:
    """Re-raise a `KafkaError` as a `BrokerError` with the message "can't {action}: {error}"."""
    try:
        yield
    except KafkaError as error:
        raise BrokerError(f"can't {action}: {error}") from None


def build_client_config(settings: Settings) -> dict[str, Any]:
    """Return the union of the kafka-python options for all three clients.

    Raises:
        LexganError: The security settings are inconsistent, or `kafka_options` has an unknown or fixed key.
    """
    _validate_kafka_options(settings.kafka_options)
    connection_config = {"bootstrap_servers": list(settings.kafka_servers)} | build_security_config(settings)
    # JSON and TOML have no tuples, and `api_version` must be a tuple.
    user_config = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in settings.kafka_options.items()
    }
    return DEFAULT_CLIENT_CONFIG | connection_config | user_config | FIXED_CLIENT_CONFIG


def _validate_kafka_options(kafka_options: dict[str, Any]) -> None:
    supported_names = KafkaConsumer.DEFAULT_CONFIG.keys() | KafkaProducer.DEFAULT_CONFIG.keys()
    if unknown_names := sorted(kafka_options.keys() - supported_names):
        raise BrokerError(f"kafka_options: kafka-python has no option {', '.join(unknown_names)}")
    if fixed_names := sorted(kafka_options.keys() & FIXED_CLIENT_CONFIG.keys()):
        raise BrokerError(
            f"kafka_options: delivery depends on {', '.join(fixed_names)}, which can't be changed"
        )


def _create_client(client_class: Any, settings: Settings, config_overrides: dict[str, Any]) -> Any:
    """Return a connected `client_class`, configured with the options that it supports.

    Raises:
        BrokerError: The configuration is invalid or the connection fails.
    """
    full_config = build_client_config(settings) | config_overrides
    config = {name: value for name, value in full_config.items() if name in client_class.DEFAULT_CONFIG}
    install_log_filter()
    pin_response_classes()
    try:
        return construct_client(client_class, config)
    except (KafkaError, ValueError, TypeError) as error:
        cause = describe_connection_error(error)
        message = f"can't connect to Kafka at {_describe_connection(settings)}: {cause}"
        raise BrokerError(redact_secrets(message, settings.secrets)) from None


def _describe_connection(settings: Settings) -> str:
    """Return the bootstrap servers, security protocol and user name, for an error message."""
    user_suffix = f" as '{settings.kafka_username}'" if settings.kafka_username else ""
    return f"{', '.join(settings.kafka_servers)} ({settings.kafka_security}){user_suffix}"
