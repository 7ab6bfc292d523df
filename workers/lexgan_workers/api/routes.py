"""The FastAPI application and its routes.

A route's docstring is its description in the OpenAPI document. Its name, or its `name` argument,
determines its public operation id.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version
from mimetypes import guess_type
from pathlib import Path

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse

from lexgan.errors import LexganError
from lexgan.inference.verdict import Verdict
from lexgan_workers.api.auth import AuthMiddleware, TokenRegistry, require_permission
from lexgan_workers.api.batching import MAX_STEP_COST, RequestScheduler
from lexgan_workers.api.limits import (
    BodyLimitMiddleware,
    cancel_on_disconnect,
    measure_text_costs,
)
from lexgan_workers.api.metrics import render_metrics
from lexgan_workers.api.queue_routes import create_queue_router
from lexgan_workers.api.review_routes import create_review_router
from lexgan_workers.api.review_schemas import SessionResponse
from lexgan_workers.api.schemas import (
    ModerateRequest,
    ModerateResponse,
    build_component_schemas,
    build_openapi_spec,
    create_json_response,
    read_json_body,
)
from lexgan_workers.api.service import ModerationService
from lexgan_workers.api.stats_routes import create_stats_router
from lexgan_workers.feedback.producer import RecordTooLargeError
from lexgan_workers.reviews.queue_pages import SnapshotExpiredError
from lexgan_workers.reviews.writer import PostDeletedError, UnknownReviewError
from lexgan_workers.stream.status import StreamStatus, are_all_healthy

STATIC_DIRECTORY = Path(__file__).with_name("static")
STATIC_FILES_BY_ROUTE = {
    "/": STATIC_DIRECTORY / "review.html",
    "/stats": STATIC_DIRECTORY / "stats.html",
    "/docs": STATIC_DIRECTORY / "api.html",
    **{f"/static/{path.name}": path for path in STATIC_DIRECTORY.iterdir() if path.suffix != ".html"},
}
PUBLIC_PATHS = {"/healthz", *STATIC_FILES_BY_ROUTE}
# Any other LexganError has status 503.
STATUS_CODES_BY_ERROR: dict[type, int] = {
    UnknownReviewError: 404,
    PostDeletedError: 410,
    SnapshotExpiredError: 410,
    RecordTooLargeError: 413,
}

StatusGetter = Callable[[], Awaitable[list[StreamStatus]]]


def create_app(
    service: ModerationService, token_registry: TokenRegistry, get_statuses: StatusGetter
) -> FastAPI:
    """Return the application. `get_statuses` returns the status of every stream replica."""
    # FastAPI's own documentation pages load their scripts from another origin.
    app = FastAPI(title="lexgan", version=version("lexgan"), docs_url=None, redoc_url=None)
    app.include_router(_create_scoring_router(service))
    app.include_router(create_queue_router(service))
    app.include_router(create_review_router(service))
    app.include_router(create_stats_router(service.stats_service))
    app.include_router(_create_monitoring_router(service, get_statuses))
    for route, file_path in STATIC_FILES_BY_ROUTE.items():
        app.add_route(route, partial(_serve_static_file, file_path), include_in_schema=False)
    app.add_exception_handler(LexganError, _handle_error)
    app.add_exception_handler(ClientDisconnect, _handle_disconnect)
    app.add_middleware(BodyLimitMiddleware)
    app.add_middleware(AuthMiddleware, token_registry=token_registry, public_paths=PUBLIC_PATHS)
    _extend_openapi_document(app)
    return app


def _create_scoring_router(service: ModerationService) -> APIRouter:
    router = APIRouter(prefix="/v1")
    scheduler = RequestScheduler(service.moderate)

    @router.post("/moderate", openapi_extra=build_openapi_spec(ModerateResponse, ModerateRequest))
    async def moderate(request: Request) -> Response:
        """Return one verdict for each post, in order. Nothing is published or stored."""
        require_permission(request, "score")
        body = await read_json_body(request, ModerateRequest)
        text_costs = await measure_text_costs([post.text for post in body.posts])
        scoring = scheduler.moderate([post.to_post() for post in body.posts], text_costs)
        has_several_steps = sum(text_costs) > MAX_STEP_COST
        verdicts = await (cancel_on_disconnect(request, scoring) if has_several_steps else scoring)
        return create_json_response(ModerateResponse(verdicts))

    @router.get("/verdicts/{id:path}", openapi_extra=build_openapi_spec(Verdict))
    def find_verdict(request: Request, id: str) -> Response:
        """Return a recently published verdict. Requires the review permission.

        Status 404 means that the verdict is unknown, not that the post passed.
        """
        require_permission(request, "review")
        verdict = service.find_verdict(id)
        if not verdict:
            raise HTTPException(
                404, "no verdict is known for this id, which doesn't mean that the post passed"
            )
        return create_json_response(verdict)

    return router


def _create_monitoring_router(service: ModerationService, get_statuses: StatusGetter) -> APIRouter:
    router = APIRouter()

    @router.get("/healthz", openapi_extra={"security": []})
    async def health() -> Response:
        """Return 200 if Kafka responds and every stream replica makes progress, or 503. Needs no token."""
        statuses = await get_statuses()
        is_kafka_reachable = service.broker_probe.is_reachable
        is_healthy = is_kafka_reachable and are_all_healthy(statuses)
        replicas = [status.get_public_summary() for status in statuses]
        body = {"healthy": is_healthy, "kafka": is_kafka_reachable, "replicas": replicas}
        return JSONResponse(body, 200 if is_healthy else 503)

    @router.get("/v1/session", openapi_extra=build_openapi_spec(SessionResponse))
    async def get_session(request: Request) -> Response:
        """Return the user name of the token. Accepts any token."""
        return create_json_response(SessionResponse(request.user.name))

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Return the Prometheus metrics of every replica. Accepts any token."""
        statuses = await get_statuses()
        # `get_stats` locks and scans the review queue, so it also runs outside the event loop.
        content = await asyncio.to_thread(lambda: render_metrics(statuses, service.get_stats()))
        return Response(content, media_type=CONTENT_TYPE_LATEST)

    return router


def _extend_openapi_document(app: FastAPI) -> None:
    """Add the msgspec schemas and the bearer scheme to the document that `app` caches and serves."""
    document = app.openapi()
    document["components"]["schemas"] |= build_component_schemas()
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}]


async def _serve_static_file(file_path: Path, _request: Request) -> Response:
    media_type, _ = guess_type(file_path)
    return Response(file_path.read_bytes(), media_type=media_type)


async def _handle_error(_request: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, STATUS_CODES_BY_ERROR.get(type(error), 503))


async def _handle_disconnect(_request: Request, _error: Exception) -> Response:
    """Return a response that nobody receives. Otherwise each abandoned body would be logged as an error."""
    return Response(status_code=400)
