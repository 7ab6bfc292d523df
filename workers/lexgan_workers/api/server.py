"""A Uvicorn server that bypasses Serve's proxy, which costs five times the rest of a request."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

MAX_CONNECTIONS = 1000
GRACEFUL_SHUTDOWN_TIMEOUT_SECONDS = 5


@contextmanager
def run_http_server(app: ASGIApp, server_socket: socket.socket) -> Iterator[None]:
    """Serve `app` on `server_socket` from a background thread until the context exits."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        ws="none",
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=GRACEFUL_SHUTDOWN_TIMEOUT_SECONDS,
    )
    server = uvicorn.Server(config)
    # Accepted connections inherit TCP_NODELAY. Without it, Nagle's algorithm delays each response
    # body until the client has acknowledged the headers.
    server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    thread = threading.Thread(target=server.run, args=[[server_socket]], name="lexgan-http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
