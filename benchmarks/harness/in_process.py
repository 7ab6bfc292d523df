"""A stream replica and the HTTP API in this process, without Ray."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from benchmarks.harness.http_client import send_request
from benchmarks.harness.services import TIMEOUT_SECONDS
from lexgan import Moderator
from lexgan_workers.api.auth import TokenRegistry
from lexgan_workers.api.routes import create_app
from lexgan_workers.api.server import run_http_server
from lexgan_workers.api.service import ModerationService
from lexgan_workers.settings import Settings
from lexgan_workers.sockets import LOOPBACK_HOST, create_server_socket
from lexgan_workers.storage.model_loader import load_initial_moderator
from lexgan_workers.stream.processor import StreamProcessor
from lexgan_workers.stream.status import StreamStatus

type RequestSender = Callable[..., tuple[int, Any]]


@contextmanager
def run_stream_in_process(settings: Settings) -> Iterator[StreamProcessor]:
    processor = StreamProcessor(settings, Moderator.load(settings.model))
    processor.start()
    try:
        yield processor
    finally:
        processor.stop(TIMEOUT_SECONDS)


@contextmanager
def run_api_in_process(settings: Settings, *processors: StreamProcessor) -> Iterator[RequestSender]:
    """Serve the HTTP API, with `processors` as its replicas, and yield `send_request` bound to its port."""

    async def get_statuses() -> list[StreamStatus]:
        return [processor.stats.get_status() for processor in processors]

    with closing(ModerationService(settings, load_initial_moderator(settings))) as service:
        server_socket = create_server_socket(LOOPBACK_HOST, 0)
        with run_http_server(create_app(service, TokenRegistry(settings), get_statuses), server_socket):
            yield partial(send_request, server_socket.getsockname()[1])
