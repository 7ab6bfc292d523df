"""The routes that read the review queue. They take its lock, so they run outside the event loop."""

import asyncio

from fastapi import APIRouter, HTTPException, Request, Response

from lexgan.inference.verdict import Verdict
from lexgan_workers.api.auth import require_permission
from lexgan_workers.api.review_routes import describe_events
from lexgan_workers.api.review_schemas import (
    FlaggedPostsQuery,
    PostsResponse,
    QueueRequest,
    QueueResponse,
    ReachRequest,
    StoryQuery,
    StoryResponse,
    SyncRequest,
    SyncResponse,
)
from lexgan_workers.api.schemas import build_openapi_spec, create_json_response, read_json_body, read_query
from lexgan_workers.api.service import ModerationService
from lexgan_workers.reviews.history import HistoryFilter
from lexgan_workers.reviews.queue_pages import PAGE_SIZE, QueueFilter, ReviewerSession
from lexgan_workers.reviews.reach import Reach
from lexgan_workers.reviews.writer import UnknownReviewError


def create_queue_router(service: ModerationService) -> APIRouter:
    router = APIRouter(prefix="/v1")

    def authorize_request(request: Request) -> str:
        reviewer = require_permission(request, "review")
        service.require_queue()
        return reviewer

    @router.post(
        "/queue", name="take_from_queue", openapi_extra=build_openapi_spec(QueueResponse, QueueRequest)
    )
    async def get_queue_page(request: Request) -> Response:
        """Return a page of the review queue, and lease one row to the caller for 30 seconds."""
        reviewer = authorize_request(request)
        body = await read_json_body(request, QueueRequest)
        return create_json_response(await asyncio.to_thread(_get_queue_page, service, reviewer, body))

    @router.post("/queue/sync", openapi_extra=build_openapi_spec(SyncResponse, SyncRequest))
    async def sync_queue(request: Request) -> Response:
        """Renew or move the caller's lease, and return what has changed for the stories on their screen."""
        reviewer = authorize_request(request)
        body = await read_json_body(request, SyncRequest)
        return create_json_response(await asyncio.to_thread(_sync_queue, service, reviewer, body))

    @router.get("/stories/{key}", openapi_extra=build_openapi_spec(StoryResponse, query_type=StoryQuery))
    def get_story(request: Request, key: str) -> Response:
        """Return a story's posts, oldest first, and its reviews, newest first."""
        authorize_request(request)
        query = read_query(request, StoryQuery)
        post_count = service.queue.count_story_posts(key)
        events = service.history.find_events(HistoryFilter(story_key=key), PAGE_SIZE)
        if not (post_count or events):
            raise HTTPException(404, "the story has no post in the queue, and no review")
        posts = service.queue.get_story_posts(key, query.offset, query.limit)
        next_offset = _get_next_offset(query, posts, post_count)
        reviews = describe_events(service, events)
        return create_json_response(StoryResponse(post_count, posts, next_offset, key, reviews))

    @router.get("/posts", openapi_extra=build_openapi_spec(PostsResponse, query_type=FlaggedPostsQuery))
    def list_flagged_posts(request: Request) -> Response:
        """Return the queue's posts that a `review` or a `claim` has flagged, newest first."""
        authorize_request(request)
        query = read_query(request, FlaggedPostsQuery)
        if bool(query.review_id) == bool(query.claim_id):
            raise HTTPException(422, "exactly one of `review` and `claim` is required")
        review_id = query.review_id or ""
        if not (cause := query.claim_id or service.history.get_events([review_id]).get(review_id)):
            raise UnknownReviewError(review_id)
        post_count = service.queue.count_flagged_posts(cause)
        posts = service.queue.get_flagged_posts(cause, query.offset, query.limit)
        return create_json_response(
            PostsResponse(post_count, posts, _get_next_offset(query, posts, post_count))
        )

    @router.post("/reach", openapi_extra=build_openapi_spec(Reach, ReachRequest))
    async def estimate_reach(request: Request) -> Response:
        """Return the recent posts that are not flagged, and that confirming `stories` would flag."""
        authorize_request(request)
        body = await read_json_body(request, ReachRequest)
        reach = await asyncio.to_thread(service.reach_estimator.estimate_reach, body.story_keys)
        return create_json_response(reach)

    return router


def _get_queue_page(service: ModerationService, reviewer: str, body: QueueRequest) -> QueueResponse:
    queue_filter = QueueFilter(body.view, body.search_query, body.reason, body.platform)
    snapshot_id = body.snapshot_id or service.pager.create_snapshot(queue_filter)
    session = ReviewerSession(reviewer, body.session_id)
    page = service.pager.get_page(session, snapshot_id, body.offset, body.story_key)
    return QueueResponse(reviewer, service.model_version, page)


def _sync_queue(service: ModerationService, reviewer: str, body: SyncRequest) -> SyncResponse:
    pager = service.pager
    session = ReviewerSession(reviewer, body.session_id)
    return SyncResponse(
        leased_story_key=pager.lease_story(session, body.story_key),
        new_row_count=pager.count_new_rows(body.snapshot_id or ""),
        pending_counts=pager.count_pending_stories(),
        evicted_count=service.queue.evictor.evicted_count,
        model=service.model_version,
        is_kafka_reachable=service.broker_probe.is_reachable,
        story_states=pager.get_story_states(session, body.story_keys),
    )


def _get_next_offset(query: StoryQuery, posts: list[Verdict], post_count: int) -> int | None:
    next_offset = query.offset + len(posts)
    return next_offset if posts and next_offset < post_count else None
