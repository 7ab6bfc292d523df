import asyncio
import socket
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection

import pytest
from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect

from benchmarks.harness.http_client import send_request
from benchmarks.harness.services import wait_until
from lexgan_workers.api import limits
from lexgan_workers.api.server import run_http_server
from lexgan_workers.sockets import LOOPBACK_HOST, create_server_socket

LARGE_BODY = b"a" * 100_000
# More than the kernel's socket buffers hold.
LARGE_RESPONSE_BYTES = 32 * 2**20


@pytest.fixture
def port(monkeypatch):
    """Yield the port of a server whose in-flight limit admits one `LARGE_BODY`."""
    monkeypatch.setattr(limits, "MAX_IN_FLIGHT_BYTES", len(LARGE_BODY))
    app = FastAPI()
    app.add_middleware(limits.BodyLimitMiddleware)

    @app.post("/never")
    async def wait_for_ever(request: Request):
        await request.body()
        with suppress(ClientDisconnect):
            await limits.cancel_on_disconnect(request, asyncio.Event().wait())

    @app.post("/{response_bytes}")
    async def respond(request: Request, response_bytes: int):
        await request.body()
        return Response(b"b" * response_bytes)

    server_socket = create_server_socket(LOOPBACK_HOST, 0)
    with run_http_server(app, server_socket):
        yield server_socket.getsockname()[1]


def start_request(port, path, body, content_length):
    connection = HTTPConnection(LOOPBACK_HOST, port, timeout=60)
    connection.request("POST", path, body, {"Content-Length": str(content_length)})
    return closing(connection)


def wait_for_large_body_status(port, expected_status):
    wait_until(
        lambda: send_request(port, "/1", LARGE_BODY)[0] == expected_status, f"status {expected_status}"
    )


def test_incomplete_body_blocks_only_large_bodies_until_its_client_leaves(port):
    with start_request(port, "/1", LARGE_BODY[:1000], len(LARGE_BODY)) as connection:
        wait_for_large_body_status(port, 503)
        assert send_request(port, "/1", b"small") == (200, "b")
        connection.sock.shutdown(socket.SHUT_RDWR)
        wait_for_large_body_status(port, 200)


def test_incomplete_body_times_out_and_releases_its_bytes(port, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(limits, "TRANSFER_TIMEOUT_SECONDS", 0.1)
        with start_request(port, "/1", LARGE_BODY[:1000], len(LARGE_BODY)) as connection:
            assert connection.getresponse().status == 408

    wait_for_large_body_status(port, 200)


def test_request_counts_until_its_response_is_read_or_times_out(port, monkeypatch):
    start_large_request = partial(start_request, port, f"/{LARGE_RESPONSE_BYTES}", b"a", 1)

    with start_large_request() as connection:
        response = connection.getresponse()
        assert send_request(port, "/1", LARGE_BODY)[0] == 503
        assert response.read() == b"b" * LARGE_RESPONSE_BYTES
    monkeypatch.setattr(limits, "TRANSFER_TIMEOUT_SECONDS", 0.5)
    with start_large_request() as connection:
        unread_response = connection.getresponse()
        wait_for_large_body_status(port, 200)
        unread_response.close()


def test_request_in_progress_is_released_when_its_client_leaves(port):
    with start_request(port, "/never", b"a", 1):
        wait_for_large_body_status(port, 503)

    wait_for_large_body_status(port, 200)
