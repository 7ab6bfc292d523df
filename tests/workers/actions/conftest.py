import threading
from base64 import b64encode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic import SecretStr
from standardwebhooks import Webhook

from lexgan_workers.actions import webhook_retries
from lexgan_workers.sockets import LOOPBACK_HOST

WEBHOOK_SECRET = f"whsec_{b64encode(bytes(range(32))).decode()}"


class WebhookReceiver:
    """Verifies each request, and responds with `get_status(event)`. A status of None hangs until `stop`."""

    def __init__(self):
        self.get_status = lambda event: 204
        self.requested_paths = []
        self.accepted_events = []
        self._port = 0
        self.start()
        self.settings_values = {
            "webhook_url": SecretStr(f"http://{LOOPBACK_HOST}:{self._port}/events"),
            "webhook_secret": SecretStr(WEBHOOK_SECRET),
        }

    def get_distinct_events(self):
        """Return the accepted events without redeliveries, in order of arrival."""
        return list({event["event_id"]: event for event in list(self.accepted_events)}.values())

    def start(self):
        receiver = self
        stopped = self._stopped = threading.Event()

        class RequestHandler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                event = Webhook(WEBHOOK_SECRET).verify(body, dict(self.headers))
                assert self.headers["webhook-id"] == event["event_id"]
                receiver.requested_paths.append(self.path)
                if stopped.is_set() or (status := receiver.get_status(event)) is None:
                    stopped.wait()
                    self.close_connection = True
                    return
                if status == 204:
                    receiver.accepted_events.append(event)
                with suppress(OSError):
                    self.send_response_only(status)
                    self.send_header("content-length", "0")
                    self.send_header("location", "/redirected")
                    self.end_headers()

        self._server = ThreadingHTTPServer((LOOPBACK_HOST, self._port), RequestHandler)
        self._port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._stopped.set()
        self._server.shutdown()
        self._server.server_close()


@pytest.fixture
def receiver(monkeypatch):
    """Yield a running receiver, and shorten the sender's backoff."""
    monkeypatch.setattr(webhook_retries, "INITIAL_BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr(webhook_retries, "MAX_BACKOFF_SECONDS", 0.01)
    receiver = WebhookReceiver()
    yield receiver
    receiver.stop()
