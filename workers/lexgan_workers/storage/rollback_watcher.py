"""The thread that reports which model versions have been rolled back."""

from collections.abc import Callable

from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.settings import Settings
from lexgan_workers.storage.model_registry import open_model_registry
from lexgan_workers.storage.object_store import StoreError

POLL_INTERVAL_SECONDS = 2.0


class RollbackWatcher(RetryingThread):
    """Polls the registry, and calls `on_change` with all rolled-back versions whenever they change."""

    def __init__(self, settings: Settings, on_change: Callable[[frozenset[str]], None]) -> None:
        super().__init__("rollbacks")
        self._registry = open_model_registry(settings)
        self._on_change = on_change
        self._versions: frozenset[str] = frozenset()

    def run_until_stopped(self) -> None:
        while self._registry and not self.stop_requested.is_set():
            versions = frozenset(self._registry.read_pointer().rolled_back_versions)
            if versions != self._versions:
                self._on_change(versions)
                self._versions = versions
            self.stop_requested.wait(POLL_INTERVAL_SECONDS)

    def handle_error(self, error: Exception) -> None:
        """Log `error` unless the store raised it: `ModelReloader` polls the store too, and logs outages."""
        if not isinstance(error, StoreError):
            super().handle_error(error)
