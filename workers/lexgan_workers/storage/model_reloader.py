"""The thread that switches a running replica to the model store's live version."""

import threading
import time
from collections.abc import Sequence

import structlog

from lexgan import Claim, Lesson, Moderator
from lexgan.errors import ModelError
from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.settings import Settings
from lexgan_workers.storage.model_loader import load_validated_version
from lexgan_workers.storage.model_registry import ModelRegistry, open_model_registry

POLL_INTERVAL_SECONDS = 2.0
INVALID_MODEL_RETRY_SECONDS = 60.0

log = structlog.get_logger()


class ModelReloader(RetryingThread):
    """Polls the registry, and replaces `moderator` when the live version changes.

    The replacement is atomic, and happens after the new model has been validated and given the feedback
    and the claims.
    """

    def __init__(self, settings: Settings, moderator: Moderator) -> None:
        super().__init__("models")
        self.moderator = moderator
        self._trusted_authors = settings.trusted_authors
        moderator.set_trusted_authors(self._trusted_authors)
        self._registry = open_model_registry(settings)
        self._device = settings.device
        self._reranker_model = settings.reranker_model
        self._lessons: Sequence[Lesson] = ()
        self._claims: Sequence[Claim] = ()
        self._update_lock = threading.Lock()
        self._invalid_version: str | None = None
        self._retry_invalid_version_at = 0.0
        self._is_store_unavailable = False

    def set_lessons(self, lessons: Sequence[Lesson]) -> None:
        """Apply `lessons` to the current moderator and to every later one."""
        with self._update_lock:
            self._lessons = lessons
            self.moderator.remember(lessons)

    def set_claims(self, claims: Sequence[Claim]) -> None:
        """Apply `claims` to the current moderator and to every later one."""
        with self._update_lock:
            self._claims = claims
            self.moderator.set_claims(claims)

    def run_until_stopped(self) -> None:
        while self._registry and not self.stop_requested.wait(POLL_INTERVAL_SECONDS):
            self._reload_if_changed(self._registry)
            self._is_store_unavailable = False

    def handle_error(self, error: Exception) -> None:
        """Log only the first error of an outage."""
        if not self._is_store_unavailable:
            log.warning("model_store_unavailable", exc_info=error)
        self._is_store_unavailable = True

    def _reload_if_changed(self, registry: ModelRegistry) -> None:
        live_version = registry.get_live_version()
        if live_version == self.moderator.version:
            return
        if live_version == self._invalid_version and time.monotonic() < self._retry_invalid_version_at:
            return
        try:
            new_moderator = load_validated_version(registry, live_version, self._device, self._reranker_model)
        except ModelError as error:
            self._invalid_version = live_version
            self._retry_invalid_version_at = time.monotonic() + INVALID_MODEL_RETRY_SECONDS
            log.error("model_refused", model=live_version, reason=str(error))
            return
        new_moderator.set_trusted_authors(self._trusted_authors)
        # Encoding every claim and lesson is slow. It runs outside the lock, so that it delays no update.
        claims = self._claims
        lessons = self._lessons
        new_moderator.set_claims(claims)
        new_moderator.remember(lessons)
        with self._update_lock:
            if self._claims is not claims:
                new_moderator.set_claims(self._claims)
            if self._lessons is not lessons:
                new_moderator.remember(self._lessons)
            self.moderator = new_moderator
        log.info("model_swapped", model=live_version)
