"""The threads of enforcement, which run in the HTTP replica, and their metrics."""

from collections.abc import Mapping
from dataclasses import dataclass

from lexgan_workers.actions.publisher import ActionPublisher
from lexgan_workers.actions.undelivered import UndeliveredCounter
from lexgan_workers.actions.webhook_worker import WebhookWorker
from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.reviews.queue import ReviewQueue
from lexgan_workers.settings import Settings


@dataclass(frozen=True)
class EnforcementStats:
    published_counts: Mapping[str, int]  # by action
    webhook_counts: Mapping[str, int]  # the keys of `WebhookWorker.counts`
    webhook_delay_seconds: float
    undelivered_event_count: int


class Enforcer:
    """Creates `threads`, which the owner starts and stops. The webhook's run only if it has a URL."""

    def __init__(self, settings: Settings, queue: ReviewQueue) -> None:
        self._publisher = ActionPublisher(settings, queue)
        self._webhook_worker = WebhookWorker(settings)
        self._undelivered_counter = UndeliveredCounter(settings)
        self.threads: list[RetryingThread] = [self._publisher, self._publisher.scanner]
        if settings.webhook_url:
            self.threads += [self._webhook_worker, self._undelivered_counter]

    def get_stats(self) -> EnforcementStats:
        return EnforcementStats(
            published_counts=dict(self._publisher.published_counts),
            webhook_counts=dict(self._webhook_worker.counts),
            webhook_delay_seconds=self._webhook_worker.get_delay_seconds(),
            undelivered_event_count=self._undelivered_counter.event_count,
        )
