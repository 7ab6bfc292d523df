"""Retrying a delivery, and telling a refused event from a failing receiver."""

import asyncio
import random
import time
from collections.abc import Callable
from http import HTTPStatus

import structlog

from lexgan_workers.actions.webhook_client import DeliveryResult, WebhookClient

INITIAL_BACKOFF_SECONDS = 0.1
MAX_BACKOFF_SECONDS = 10.0
MAX_RETRY_AFTER_SECONDS = 300
MIN_JITTER_FACTOR = 0.75
# These statuses show that the event is the cause of a failure.
EVENT_ERROR_STATUSES = {
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.CONFLICT,
    HTTPStatus.CONTENT_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_CONTENT,
}
# These show that it is not.
UNAVAILABLE_STATUSES = {
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
}
# An event is refused after this many attempts, if this many of them show that the event is the cause.
MIN_ATTEMPT_COUNT = 8
MIN_REFUSAL_COUNT = 3
# If the receiver has accepted nothing yet, one event is refused after this many attempts.
UNVERIFIED_ATTEMPT_COUNT = 16
LOG_INTERVAL_SECONDS = 10

log = structlog.get_logger()


class RetryingSender:
    """Sends each event until it is accepted, or its failures are shown to be specific to it."""

    def __init__(self, client: WebhookClient, record_failure: Callable[[], None]) -> None:
        self._client = client
        self._record_failure = record_failure
        self._last_accepted_event: tuple[str, bytes] | None = None
        self._has_refused_event = False
        self._next_log_time = 0.0

    async def deliver_event(self, event_id: str, body: bytes) -> DeliveryResult:
        """Return the result of the last attempt, which is a failure only if the event is refused."""
        attempt_count = 0
        refusal_count = 0
        backoff_seconds = INITIAL_BACKOFF_SECONDS
        while not (result := await self._client.send_event(event_id, body)).is_accepted:
            attempt_count += 1
            self._report_failure(event_id, result)
            refusal_count += await self._is_caused_by_event(result, attempt_count)
            if attempt_count >= MIN_ATTEMPT_COUNT and refusal_count >= MIN_REFUSAL_COUNT:
                self._has_refused_event = True
                return result
            delay_seconds = backoff_seconds * random.uniform(MIN_JITTER_FACTOR, 1)
            await asyncio.sleep(max(delay_seconds, min(result.retry_after_seconds, MAX_RETRY_AFTER_SECONDS)))
            backoff_seconds = min(2 * backoff_seconds, MAX_BACKOFF_SECONDS)
        self._last_accepted_event = (event_id, body)
        return result

    async def _is_caused_by_event(self, result: DeliveryResult, attempt_count: int) -> bool:
        """Decide by the status, or else by whether the receiver still accepts the last event that it did."""
        if result.status in EVENT_ERROR_STATUSES:
            return True
        if result.status in UNAVAILABLE_STATUSES or attempt_count < MIN_ATTEMPT_COUNT:
            return False
        if self._last_accepted_event:
            return (await self._client.send_event(*self._last_accepted_event)).is_accepted
        return (
            attempt_count >= UNVERIFIED_ATTEMPT_COUNT
            and result.status is not None
            and not self._has_refused_event
        )

    def _report_failure(self, event_id: str, result: DeliveryResult) -> None:
        self._record_failure()
        if time.monotonic() >= self._next_log_time:
            self._next_log_time = time.monotonic() + LOG_INTERVAL_SECONDS
            log.warning("webhook_failed", event_id=event_id, reason=result.description)
