"""Limits on the size and duration of HTTP requests, and on the total bytes in flight."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lexgan.feeds.limits import MAX_POST_COST
from lexgan.text.scoring_cost import estimate_scoring_cost

MAX_POSTS_PER_REQUEST = 1000
MAX_REQUEST_BYTES = 4 * 2**20
# The total scoring cost of a request. An ASCII body reaches `MAX_REQUEST_BYTES` first.
MAX_REQUEST_COST = MAX_REQUEST_BYTES
MAX_IN_FLIGHT_BYTES = 64 * 2**20
# A body up to this size is accepted beyond `MAX_IN_FLIGHT_BYTES`. The connection limit bounds their total.
MAX_SMALL_BODY_BYTES = 2**15
# The time that a client has to send a request's body, and to receive a response's body.
TRANSFER_TIMEOUT_SECONDS = 30
RESPONSE_CHUNK_BYTES = 2**16
# Text is measured in slices of this length, and the event loop is yielded after a long non-ASCII one.
COST_SLICE_LENGTH = 2**14
MIN_YIELDING_LENGTH = 1000
RETRY_HEADERS = {"Retry-After": "1"}


class BodyLimitMiddleware:
    """Counts a request's body from the arrival of each chunk until its response has been sent.

    A declared Content-Length counts for nothing, so a slow client occupies only what it has sent.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._in_flight_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        body_bytes = 0
        is_body_complete = False
        deadline = asyncio.get_running_loop().time() + TRANSFER_TIMEOUT_SECONDS

        async def receive_within_limits() -> Message:
            nonlocal body_bytes, is_body_complete
            if is_body_complete:
                return await receive()
            message = await _receive_before_deadline(receive, deadline)
            is_body_complete = not message.get("more_body")
            chunk_bytes = len(message.get("body", b""))
            body_bytes += chunk_bytes
            self._in_flight_bytes += chunk_bytes
            self._check_body_size(body_bytes)
            return message

        async def send_with_flow_control(message: Message) -> None:
            if len(message.get("body", b"")) > RESPONSE_CHUNK_BYTES:
                await _send_in_chunks(send, message)
            else:
                await send(message)

        try:
            await self._app(scope, receive_within_limits, send_with_flow_control)
        finally:
            self._in_flight_bytes -= body_bytes

    def _check_body_size(self, body_bytes: int) -> None:
        if body_bytes > MAX_REQUEST_BYTES:
            raise HTTPException(413, f"a request may have at most {MAX_REQUEST_BYTES:,} bytes")
        if body_bytes > MAX_SMALL_BODY_BYTES and self._in_flight_bytes > MAX_IN_FLIGHT_BYTES:
            detail = f"the requests in progress already have {MAX_IN_FLIGHT_BYTES:,} bytes: try again"
            raise HTTPException(503, detail, RETRY_HEADERS)


class BoundedExecutor:
    """A thread pool whose callers wait at most `queue_timeout_seconds` for a thread.

    A call that has started is always awaited, so a call that is reported as not run never runs later.
    """

    def __init__(self, task_name: str, thread_count: int, queue_timeout_seconds: float) -> None:
        self._task_name = task_name
        self._executor = ThreadPoolExecutor(thread_count, f"lexgan-{task_name}")
        self._idle_threads = asyncio.Semaphore(thread_count)
        self._queue_timeout_seconds = queue_timeout_seconds

    async def run[T](self, function: Callable[[], T]) -> T:
        """Return the result of `function`, or raise HTTP 503 if no thread becomes idle in time."""
        try:
            await asyncio.wait_for(self._idle_threads.acquire(), self._queue_timeout_seconds)
        except TimeoutError:
            detail = f"too many {self._task_name} requests are waiting: try again"
            raise HTTPException(503, detail, RETRY_HEADERS) from None
        try:
            return await asyncio.get_running_loop().run_in_executor(self._executor, function)
        finally:
            self._idle_threads.release()


async def cancel_on_disconnect[T](request: Request, coroutine: Coroutine[Any, Any, T]) -> T:
    """Await `coroutine`, or cancel it and raise ClientDisconnect. Read the body of `request` first."""
    task = asyncio.create_task(coroutine)
    disconnect_task = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([task, disconnect_task], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientDisconnect
        return task.result()
    finally:
        task.cancel()
        disconnect_task.cancel()


async def measure_text_costs(texts: Sequence[str]) -> list[int]:
    """Return the scoring cost of each of a request's `texts`.

    Raises:
        HTTPException: 413 if `texts` exceed `MAX_POSTS_PER_REQUEST`, `MAX_POST_COST` or `MAX_REQUEST_COST`.
    """
    if len(texts) > MAX_POSTS_PER_REQUEST:
        raise HTTPException(
            413, f"a request may have at most {MAX_POSTS_PER_REQUEST:,} posts, not {len(texts):,}"
        )
    costs = []
    total_cost = 0
    for post_index, text in enumerate(texts):
        cost = await _measure_text_cost(text, post_index)
        costs.append(cost)
        total_cost += cost
        if total_cost > MAX_REQUEST_COST:
            raise HTTPException(
                413, f"a request may have at most {MAX_REQUEST_COST:,} characters of text once normalised"
            )
    return costs


async def _measure_text_cost(text: str, post_index: int) -> int:
    cost = 0
    for start in range(0, len(text), COST_SLICE_LENGTH):
        text_slice = text[start : start + COST_SLICE_LENGTH]
        cost += estimate_scoring_cost(text_slice)
        if cost > MAX_POST_COST:
            raise HTTPException(
                413, f"post {post_index} has more than {MAX_POST_COST:,} characters of text once normalised"
            )
        if len(text_slice) >= MIN_YIELDING_LENGTH and not text_slice.isascii():
            await asyncio.sleep(0)  # Measuring a whole body at once would delay the other requests.
    return cost


async def _receive_before_deadline(receive: Receive, deadline: float) -> Message:
    try:
        async with asyncio.timeout_at(deadline):
            return await receive()
    except TimeoutError:
        detail = f"the request body didn't arrive within {TRANSFER_TIMEOUT_SECONDS} seconds"
        raise HTTPException(408, detail, {"Connection": "close"}) from None


async def _send_in_chunks(send: Send, message: Message) -> None:
    """Send the body in `message`, or raise TimeoutError, on which the server closes the connection.

    Uvicorn buffers any single message, and applies back pressure only between messages.
    """
    body = message["body"]
    async with asyncio.timeout(TRANSFER_TIMEOUT_SECONDS):
        for start in range(0, len(body), RESPONSE_CHUNK_BYTES):
            chunk = body[start : start + RESPONSE_CHUNK_BYTES]
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({**message, "body": b""})
