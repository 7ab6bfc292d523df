"""A daemon thread that restarts its task after every exception, until it is stopped."""

import gc
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence

import structlog

RETRY_DELAY_SECONDS = 1
STOP_TIMEOUT_SECONDS = 3

log = structlog.get_logger()


class RetryingThread(threading.Thread, ABC):
    """Base class of a replica's background tasks.

    `task_name` is visible to operators: it is in the log event `{task_name}_interrupted`, and is the
    `chore` label of the metric that reports `failure_count`.
    """

    def __init__(self, task_name: str) -> None:
        super().__init__(name=f"lexgan-{task_name}", daemon=True)
        self.task_name = task_name
        self.failure_count = 0
        self.stop_requested = threading.Event()

    @abstractmethod
    def run_until_stopped(self) -> None:
        """Create the task's clients and run the task until `stop_requested` is set."""

    def handle_error(self, error: Exception) -> None:
        """Log `error`. A subclass may override this, and may set `stop_requested` to prevent a retry."""
        log.warning(f"{self.task_name}_interrupted", exc_info=error)

    def record_failure(self, error: Exception) -> None:
        """Increment `failure_count` and pass `error` to `handle_error`."""
        self.failure_count += 1
        self.handle_error(error)

    def run(self) -> None:
        """Call `run_until_stopped` until it returns, retrying with new clients after any exception."""
        while not self.stop_requested.is_set():
            try:
                self.run_until_stopped()
                return
            except Exception as error:
                self.record_failure(error)
            # The failed clients' sockets close only on garbage collection. This is outside the `except`
            # block because the exception's traceback references the clients.
            gc.collect()
            self.stop_requested.wait(RETRY_DELAY_SECONDS)

    def stop(self, timeout_seconds: float = STOP_TIMEOUT_SECONDS) -> None:
        """Set `stop_requested` and wait up to `timeout_seconds` for the thread to exit."""
        self.stop_requested.set()
        self.join(timeout_seconds)


def stop_threads(threads: Sequence[RetryingThread]) -> None:
    """Signal every thread before joining any, so that they stop concurrently."""
    for thread in threads:
        thread.stop_requested.set()
    for thread in threads:
        thread.stop()
