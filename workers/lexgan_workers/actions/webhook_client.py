"""One signed HTTP request for each event, as https://www.standardwebhooks.com specifies."""

import hmac
import time
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NamedTuple

import aiohttp

from lexgan.errors import LexganError
from lexgan_workers.settings import Settings, decode_webhook_secret

REQUEST_TIMEOUT_SECONDS = 15.0


class DeliveryResult(NamedTuple):
    """The outcome of one request. `status` is None if there was no response."""

    status: int | None
    description: str
    retry_after_seconds: float = 0

    @property
    def is_accepted(self) -> bool:
        return self.status is not None and 200 <= self.status < 300


@dataclass(frozen=True, repr=False)
class WebhookClient:
    session: aiohttp.ClientSession
    url: str
    signing_key: bytes

    async def send_event(self, event_id: str, body: bytes) -> DeliveryResult:
        """Post `body` once. No redirect is followed, and the response's body is not read."""
        timestamp = int(time.time())
        digest = hmac.digest(self.signing_key, f"{event_id}.{timestamp}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "user-agent": "lexgan",
            "webhook-id": event_id,
            "webhook-timestamp": str(timestamp),
            "webhook-signature": f"v1,{b64encode(digest).decode()}",
        }
        try:
            async with self.session.post(
                self.url, data=body, headers=headers, allow_redirects=False
            ) as response:
                retry_after = response.headers.get("retry-after", "")
                retry_after_seconds = float(retry_after) if retry_after.isdecimal() else 0
                return DeliveryResult(response.status, f"status {response.status}", retry_after_seconds)
        except (aiohttp.ClientError, OSError) as error:
            # The error's message can contain the URL, which is secret.
            return DeliveryResult(None, type(error).__name__)


@asynccontextmanager
async def open_webhook_client(settings: Settings) -> AsyncIterator[WebhookClient]:
    """Yield a client for `settings.webhook_url`. Raise LexganError if that is not set."""
    if not (settings.webhook_url and settings.webhook_secret):
        raise LexganError("there is no webhook: set LEXGAN_WEBHOOK_URL and LEXGAN_WEBHOOK_SECRET")
    timeout = aiohttp.ClientTimeout(total=REQUEST_TIMEOUT_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout, cookie_jar=aiohttp.DummyCookieJar()) as session:
        yield WebhookClient(
            session, settings.webhook_url.get_secret_value(), decode_webhook_secret(settings.webhook_secret)
        )
