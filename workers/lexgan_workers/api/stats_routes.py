"""The route of the statistics."""

from functools import partial

from fastapi import APIRouter, Request, Response

from lexgan_workers.api.auth import require_permission
from lexgan_workers.api.limits import BoundedExecutor
from lexgan_workers.api.schemas import build_openapi_spec, create_json_response
from lexgan_workers.api.stats_service import StatsService
from lexgan_workers.stats.report import StatsReport

QUEUE_TIMEOUT_SECONDS = 10


def create_stats_router(stats_service: StatsService) -> APIRouter:
    router = APIRouter(prefix="/v1")
    # A report may read Kafka, and so block during an outage. It shares no thread with another route.
    executor = BoundedExecutor("statistics", 1, QUEUE_TIMEOUT_SECONDS)

    @router.get("/stats", openapi_extra=build_openapi_spec(StatsReport))
    async def get_stats(request: Request) -> Response:
        """Return precision, recall, the backlog, and the top claims and stories.

        Requires the review permission, because the response has the text of posts.
        """
        require_permission(request, "review")
        return create_json_response(await executor.run(partial(stats_service.create_report, read_posts=True)))

    return router
