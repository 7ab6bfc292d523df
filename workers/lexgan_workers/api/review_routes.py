"""The routes that record, retract and list reviews."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial

from fastapi import APIRouter, HTTPException, Request, Response
from msgspec import Struct
from msgspec.structs import asdict
from starlette.responses import JSONResponse

from lexgan.errors import LexganError
from lexgan_workers.api.auth import require_permission
from lexgan_workers.api.limits import BoundedExecutor, measure_text_costs
from lexgan_workers.api.review_schemas import (
    FeedbackRequest,
    HistoryQuery,
    HistoryResponse,
    Review,
    ReviewRequest,
    ReviewResponse,
    UndoRequest,
)
from lexgan_workers.api.schemas import build_openapi_spec, create_json_response, read_json_body, read_query
from lexgan_workers.api.service import ModerationService
from lexgan_workers.formats.feedback_record import FeedbackRecord, create_retraction
from lexgan_workers.formats.review_event import ACTIONS_BY_LABEL, ReviewEvent
from lexgan_workers.kafka.clients import BrokerError
from lexgan_workers.reviews.history import HistoryFilter
from lexgan_workers.reviews.history_entries import create_history_entries
from lexgan_workers.reviews.writer import Decision
from lexgan_workers.storage.deletions import PostReference

FEEDBACK_THREAD_COUNT = 16
FEEDBACK_QUEUE_TIMEOUT_SECONDS = 5
MAX_REVIEW_TEXT_LENGTH = 1000


def create_review_router(service: ModerationService) -> APIRouter:
    router = APIRouter(prefix="/v1")
    # Writes block during a Kafka outage, so they share no thread with another route.
    write_executor = BoundedExecutor("feedback", FEEDBACK_THREAD_COUNT, FEEDBACK_QUEUE_TIMEOUT_SECONDS)

    @router.post(
        "/feedback", name="give_feedback", openapi_extra=build_openapi_spec(FeedbackRecord, FeedbackRequest)
    )
    async def submit_feedback(request: Request) -> Response:
        """Record a review under the token's user name, and respond once Kafka has acknowledged it."""
        reviewer = require_permission(request, "review")
        body = await read_json_body(request, FeedbackRequest)
        if body.label:
            if not body.text.strip():
                raise HTTPException(422, "`text` is required unless `label` is null")
            await measure_text_costs([body.text])  # Every replica tokenises the text of a review.
        return await write_executor.run(partial(_run_write, service, _submit_feedback, reviewer, body))

    @router.post("/reviews", openapi_extra=build_openapi_spec(ReviewResponse, ReviewRequest))
    async def review_stories(request: Request) -> Response:
        """Record a review of each of the queue's `stories`, and respond once Kafka has acknowledged them."""
        reviewer = require_permission(request, "review")
        body = await read_json_body(request, ReviewRequest)
        return await write_executor.run(partial(_run_write, service, _review_stories, reviewer, body))

    @router.post("/reviews/undo", openapi_extra=build_openapi_spec(ReviewResponse, UndoRequest))
    async def undo_reviews(request: Request) -> Response:
        """Retract any reviewer's `reviews`. The reviews that they replaced apply again."""
        reviewer = require_permission(request, "review")
        body = await read_json_body(request, UndoRequest)
        return await write_executor.run(partial(_run_write, service, _undo_reviews, reviewer, body))

    @router.get("/reviews", openapi_extra=build_openapi_spec(HistoryResponse, query_type=HistoryQuery))
    async def list_reviews(request: Request) -> Response:
        """Return a page of the history of reviews and retractions, newest first."""
        require_permission(request, "review")
        query = read_query(request, HistoryQuery)
        return create_json_response(await asyncio.to_thread(_list_reviews, service, query))

    return router


def describe_events(service: ModerationService, events: Sequence[ReviewEvent]) -> list[Review]:
    """Return `events` with their statuses, and with what the queue knows of their stories."""
    texts_by_story = service.queue.get_story_texts({event.story for event in events}, MAX_REVIEW_TEXT_LENGTH)
    return [
        Review(**asdict(entry), text=texts_by_story.get(entry.story), flagged_post_count=flagged_post_count)
        for entry, flagged_post_count in zip(
            create_history_entries(service.history, events),
            service.queue.count_posts_by_review(events),
            strict=True,
        )
    ]


def _run_write[T](
    service: ModerationService, write: Callable[[ModerationService, str, T], Struct], reviewer: str, body: T
) -> Response:
    """Respond with the result of `write`, or with status 503 and `recorded`: false, or null if unknown."""
    try:
        service.require_writable()
    except LexganError as error:
        return JSONResponse({"detail": str(error), "recorded": False}, 503)
    try:
        return create_json_response(write(service, reviewer, body))
    except BrokerError as error:
        detail = f"{error}. The request may still take effect: resend it to find out"
        return JSONResponse({"detail": detail, "recorded": None}, 503)


def _submit_feedback(service: ModerationService, reviewer: str, body: FeedbackRequest) -> FeedbackRecord:
    post = PostReference(str(body.id), body.platform, None if body.author_id is None else str(body.author_id))
    if body.label is None:
        service.writer.retract_post_reviews(reviewer, post, body.note)
        return create_retraction(post.id, reviewer)
    decision = Decision(reviewer, body.request_id or secrets.token_hex(16), body.label, body.note)
    return service.review_post(decision, post, body.text, body.model)


def _review_stories(service: ModerationService, reviewer: str, body: ReviewRequest) -> ReviewResponse:
    decision = Decision(reviewer, body.request_id, body.label, body.note)
    events, skipped_stories = service.writer.review_stories(decision, body.story_keys, body.replace_reviews)
    return ReviewResponse(describe_events(service, events), skipped_stories)


def _undo_reviews(service: ModerationService, reviewer: str, body: UndoRequest) -> ReviewResponse:
    retractions = service.writer.retract_reviews(reviewer, body.review_ids, body.note)
    return ReviewResponse(describe_events(service, retractions), [])


def _list_reviews(service: ModerationService, query: HistoryQuery) -> HistoryResponse:
    service.wait_for_queue()
    if query.label and query.action:
        raise HTTPException(422, "`label` and `action` select the same thing: give only one")
    last_event = service.history.get_events([query.cursor]).get(query.cursor) if query.cursor else None
    if query.cursor and not last_event:
        raise HTTPException(422, f"`cursor` {query.cursor!r} is not the `next` of a page")
    history_filter = HistoryFilter(
        query.reviewer,
        ACTIONS_BY_LABEL[query.label] if query.label else query.action,
        query.is_retracted,
        query.story_key,
        _assume_utc(query.since),
        _assume_utc(query.until),
        query.search_query,
        service.queue.find_story_keys(query.search_query) if query.search_query else (),
    )
    events = service.history.find_events(history_filter, query.limit + 1, last_event)
    next_cursor = events[query.limit - 1].event_id if len(events) > query.limit else None
    return HistoryResponse(describe_events(service, events[: query.limit]), next_cursor)


def _assume_utc(timestamp: datetime | None) -> datetime | None:
    return timestamp.replace(tzinfo=UTC) if timestamp and not timestamp.tzinfo else timestamp
