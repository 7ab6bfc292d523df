"""A minimal client for the HTTP API on loopback."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any

from benchmarks.harness.services import API_TOKEN
from lexgan_workers.sockets import LOOPBACK_HOST

REQUEST_TIMEOUT_SECONDS = 60


def send_request(port: int, path: str, body: object = None, token: str | None = API_TOKEN) -> tuple[int, Any]:
    """Send a POST if `body` is given, else a GET. Return the status and the body, parsed if it is JSON."""
    content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with closing(HTTPConnection(LOOPBACK_HOST, port, timeout=REQUEST_TIMEOUT_SECONDS)) as connection:
        connection.request("GET" if body is None else "POST", path, content, headers)
        response = connection.getresponse()
        is_json = response.getheader("content-type") == "application/json"
        return response.status, json.load(response) if is_json else response.read().decode()


def try_send_request(
    port: int, path: str, body: object = None, token: str | None = API_TOKEN
) -> tuple[int, Any]:
    """Call `send_request`, and return status 0 if the connection fails."""
    try:
        return send_request(port, path, body, token)
    except OSError, HTTPException:
        return 0, None
