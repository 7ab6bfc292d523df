"""The two Serve deployments: the stream replicas and the HTTP replica."""

import asyncio
import gc
from contextlib import ExitStack, closing
from threading import Thread
from time import sleep
from typing import Any

import structlog
from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle
from starlette.types import ASGIApp

from lexgan import Moderator
from lexgan.errors import LexganError
from lexgan_workers.api.auth import TokenRegistry
from lexgan_workers.api.routes import create_app
from lexgan_workers.api.server import run_http_server
from lexgan_workers.api.service import ModerationService
from lexgan_workers.logging_config import configure_logging
from lexgan_workers.serving.autoscaling import AutoscalingStats, build_autoscaling_config
from lexgan_workers.settings import Settings, load_settings
from lexgan_workers.sockets import create_server_socket
from lexgan_workers.storage.model_loader import load_initial_moderator
from lexgan_workers.storage.object_store import StoreError
from lexgan_workers.stream.processor import StreamProcessor
from lexgan_workers.stream.status import StreamStatus

# A stream replica fails its health check once it has been stalled for longer than this.
MAX_STALLED_SECONDS = 90
STREAM_STOP_TIMEOUT_SECONDS = 15
STATUS_TIMEOUT_SECONDS = 3
STORE_RETRY_DELAY_SECONDS = 5
GPU_FRACTION_PER_REPLICA = 0.125
MAX_ONGOING_REQUESTS = 64
MAX_QUEUED_REQUESTS = 1000

ListenAddress = tuple[str, int]

log = structlog.get_logger()


def _wait_for_initial_moderator(settings: Settings) -> Moderator:
    """Load the model, retrying while its store is unavailable. Serve gives up on a failing constructor."""
    while True:
        try:
            return load_initial_moderator(settings)
        except StoreError as error:
            log.warning("model_store_unavailable", exc_info=error)
            sleep(STORE_RETRY_DELAY_SECONDS)


def _freeze_after_rebuild(service: ModerationService) -> None:
    """Exclude the loaded reviews and claims from garbage collection, whose full passes stall requests."""
    service.queue.caught_up.wait()
    gc.freeze()


class StreamReplica:
    """Runs one model and one member of the consumer group. No post passes through a Serve handle."""

    def __init__(self, settings: Settings | None) -> None:
        settings = settings or load_settings()
        configure_logging(settings)
        moderator = _wait_for_initial_moderator(settings)
        # Otherwise each full garbage collection traverses Ray's and Numba's objects, and stalls the stream.
        gc.freeze()
        self._processor = StreamProcessor(settings, moderator)
        self._autoscaling_stats = AutoscalingStats()
        self._processor.start()
        log.info("stream_started", model=moderator.version, delivery=settings.delivery)

    async def get_status(self) -> StreamStatus:
        return self._processor.stats.get_status()

    async def record_autoscaling_stats(self) -> dict[str, float]:
        return self._autoscaling_stats.sample_load(self._processor.stats.get_status())

    async def check_health(self) -> None:
        """Raise TimeoutError if the stream is stalled, so that Serve replaces the replica."""
        stalled_seconds = self._processor.stats.get_stalled_seconds()
        if stalled_seconds > MAX_STALLED_SECONDS:
            raise TimeoutError(f"the stream has been stalled for {stalled_seconds:.0f} seconds")

    async def __del__(self) -> None:
        # Serve also calls this after the constructor has failed.
        if hasattr(self, "_processor"):
            await asyncio.to_thread(self._processor.stop, STREAM_STOP_TIMEOUT_SECONDS)


class HttpReplica:
    """Serves the HTTP API. There is exactly one, because the review queue's leases are in its memory.

    It listens on `listen_address` itself if that is set. Otherwise Serve's proxies route requests to it.
    """

    def __init__(
        self,
        settings: Settings | None,
        stream_handle: DeploymentHandle[StreamReplica],
        listen_address: ListenAddress | None,
    ) -> None:
        self._exit_stack = ExitStack()
        settings = copy_settings_for_cpu(settings or load_settings())
        configure_logging(settings)
        service = ModerationService(settings, _wait_for_initial_moderator(settings))
        self._exit_stack.enter_context(closing(service))
        self._stream_handle = stream_handle
        self._app = create_app(service, TokenRegistry(settings), self.get_statuses)
        gc.freeze()
        Thread(target=_freeze_after_rebuild, args=[service], name="lexgan-gc-freeze", daemon=True).start()
        if listen_address:
            server_socket = create_server_socket(*listen_address)
            self._exit_stack.enter_context(run_http_server(self._app, server_socket))

    def __serve_build_asgi_app__(self) -> ASGIApp:
        return self._app

    async def get_statuses(self) -> list[StreamStatus]:
        """Return the status of every running stream replica, or an empty list if any fails to respond."""
        try:
            responses = self._stream_handle.broadcast(StreamReplica.get_status.__name__)
            return await responses.results_async(timeout_s=STATUS_TIMEOUT_SECONDS)
        except TimeoutError, RayServeException, RayError:
            return []

    async def __del__(self) -> None:
        await asyncio.to_thread(self._exit_stack.close)


stream_deployment = serve.deployment(
    StreamReplica,
    name="stream",
    graceful_shutdown_wait_loop_s=0.1,
    max_constructor_retry_count=2,
    health_check_period_s=2,
)
http_deployment = serve.deployment(
    serve.ingress()(HttpReplica),
    name="http",
    graceful_shutdown_wait_loop_s=0.1,
    max_constructor_retry_count=2,
    max_ongoing_requests=MAX_ONGOING_REQUESTS,
    max_queued_requests=MAX_QUEUED_REQUESTS,
    ray_actor_options={"num_cpus": 0},
)


def build_application(
    settings: Settings,
    replica_count: int,
    max_replicas: int | None,
    listen_address: ListenAddress | None,
    bind_settings: bool = True,
) -> serve.Application:
    """Return the application with `replica_count` stream replicas. Only those reserve a GPU.

    The stream autoscales on its lag if `max_replicas` exceeds `replica_count`. If `bind_settings` is
    False, each replica loads its own settings instead of receiving `settings` through Ray.
    """
    validate_replica_range(replica_count, max_replicas)
    resources = {"num_cpus": 1, "num_gpus": GPU_FRACTION_PER_REPLICA if settings.device == "gpu" else 0}
    scaling_options: dict[str, Any]
    if max_replicas and max_replicas > replica_count:
        scaling_options = {
            "autoscaling_config": build_autoscaling_config(settings, replica_count, max_replicas)
        }
    else:
        scaling_options = {"num_replicas": replica_count}
    bound_settings = settings if bind_settings else None
    stream = stream_deployment.options(ray_actor_options=resources, **scaling_options).bind(bound_settings)
    application: serve.Application = http_deployment.bind(bound_settings, stream, listen_address)
    return application


def validate_replica_range(replica_count: int, max_replicas: int | None) -> None:
    if max_replicas and max_replicas < replica_count:
        raise LexganError(f"`max_replicas` {max_replicas} is less than `replicas` {replica_count}")


def copy_settings_for_cpu(settings: Settings) -> Settings:
    return settings.model_copy(update={"device": "cpu"})
