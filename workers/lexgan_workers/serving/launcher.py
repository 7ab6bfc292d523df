"""Starts, monitors and shuts down the Serve application, for `lexgan serve` and `lexgan demo`."""

import logging
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from ipaddress import ip_address

import structlog
from pydantic import SecretStr
from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from lexgan.errors import LexganError
from lexgan_workers.api.auth import require_token
from lexgan_workers.logging_config import configure_logging, redirect_ray_output_to_log
from lexgan_workers.ray_cluster import connect_to_ray, get_ray_address
from lexgan_workers.serving.deployments import (
    HttpReplica,
    ListenAddress,
    build_application,
    copy_settings_for_cpu,
    validate_replica_range,
)
from lexgan_workers.settings import Settings
from lexgan_workers.sockets import LOOPBACK_HOST, require_free_port
from lexgan_workers.storage.model_loader import load_initial_moderator
from lexgan_workers.stream.preflight import run_preflight_checks
from lexgan_workers.stream.status import StreamStatus, are_all_healthy

APPLICATION_NAME = "lexgan"
STARTUP_POLL_INTERVAL_SECONDS = 0.25
STATUS_POLL_INTERVAL_SECONDS = 1
STATUS_TIMEOUT_SECONDS = 10
SERVE_LOGGING_CONFIG = {"log_level": "WARNING", "enable_access_log": False}

# A deploy function takes `replica_count` and `max_replicas`.
DeployFunction = Callable[[int, int | None], DeploymentHandle[HttpReplica]]

log = structlog.get_logger()


def serve_forever(
    settings: Settings, replica_count: int, max_replicas: int | None, host: str, port: int
) -> None:
    """Run the application until interrupted. Raise LexganError if it can't start or a stream fails."""
    validate_replica_range(replica_count, max_replicas)
    is_existing_cluster = get_ray_address() is not None
    # Serve on an existing cluster may already be listening on any interface, whatever `host` is.
    if is_existing_cluster or not ip_address(host).is_loopback:
        require_token(settings)
    if not is_existing_cluster:
        require_free_port(port, "--port", host)
    run_preflight_checks(settings)
    settings, review_page_url = prepare_token_and_page_url(settings, host, port)
    original_stdout = sys.stdout  # `sys.stdout` is redirected while Ray runs.
    cpu_count = max(replica_count, max_replicas or 0)
    with start_ray_serve(settings, cpu_count, port, host=host) as deploy_application:
        http_handle = deploy_application(replica_count, max_replicas)
        while not are_all_healthy(_fetch_statuses_or_raise(http_handle)):
            time.sleep(STARTUP_POLL_INTERVAL_SECONDS)
        log.info("serving", replicas=replica_count, host=host, port=port)
        print(f"Review page: {review_page_url}", file=original_stdout, flush=True)
        while True:
            time.sleep(STATUS_POLL_INTERVAL_SECONDS)
            _fetch_statuses_or_raise(http_handle)


def prepare_token_and_page_url(settings: Settings, host: str, port: int) -> tuple[Settings, str]:
    """Return settings that have a token, generating one if necessary, and the review page's URL.

    The URL contains a generated token, but never a configured one.
    """
    url_host = f"[{host}]" if ":" in host else host
    review_page_url = f"http://{url_host}:{port}/"
    if settings.tokens:
        return settings, review_page_url
    token = secrets.token_urlsafe(24)
    return settings.model_copy(update={"api_token": SecretStr(token)}), f"{review_page_url}#token={token}"


@contextmanager
def start_ray_serve(
    settings: Settings, cpu_count: int, port: int, log_level: int = logging.INFO, host: str = LOOPBACK_HOST
) -> Iterator[DeployFunction]:
    """Start Ray Serve, and yield a function that deploys the application.

    A local Ray has `cpu_count` logical CPUs, and each stream replica reserves one. On exit the
    application is deleted, after each replica has finished its current batch.
    """
    configure_logging(settings, log_level)
    is_existing_cluster = get_ray_address() is not None
    # An invalid model raises one clear error here, instead of failing the start of every replica.
    load_initial_moderator(copy_settings_for_cpu(settings) if is_existing_cluster else settings)
    with redirect_ray_output_to_log(), connect_to_ray(cpu_count):
        if is_existing_cluster:
            serve.start(http_options={"host": host, "port": port}, logging_config=SERVE_LOGGING_CONFIG)
            listen_address = None
        else:
            serve.start(proxy_location="Disabled", logging_config=SERVE_LOGGING_CONFIG)
            listen_address = (host, port)
        try:
            yield partial(_deploy_application, settings, listen_address)
        finally:
            serve.delete(APPLICATION_NAME)


def _deploy_application(
    settings: Settings, listen_address: ListenAddress | None, replica_count: int, max_replicas: int | None
) -> DeploymentHandle[HttpReplica]:
    try:
        application = build_application(settings, replica_count, max_replicas, listen_address)
        return serve.run(application, name=APPLICATION_NAME, logging_config=SERVE_LOGGING_CONFIG)
    except RuntimeError:
        raise LexganError("the replicas failed to start: see the log events above") from None


def _fetch_statuses_or_raise(http_handle: DeploymentHandle[HttpReplica]) -> list[StreamStatus]:
    """Return the stream replicas' statuses, or an empty list if they are unavailable.

    Raises:
        LexganError: A stream has stopped after an unrecoverable error.
    """
    try:
        statuses: list[StreamStatus] = http_handle.get_statuses.remote().result(
            timeout_s=STATUS_TIMEOUT_SECONDS
        )
    except RayError, RayServeException, TimeoutError:
        return []
    for status in statuses:
        if status.failure_message:
            raise LexganError(status.failure_message)
    return statuses
