"""Running one commit on another thread, so that the next batch is processed meanwhile."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple


class _PendingCommit(NamedTuple):
    future: Future[None]
    on_success: Callable[[], None]


class BackgroundCommitter:
    """Runs at most one commit at a time. Only one thread may call its methods."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "lexgan-commit")
        self._pending_commit: _PendingCommit | None = None

    def start_commit(self, commit: Callable[[], None], on_success: Callable[[], None]) -> None:
        """Finish the previous commit, and start `commit`. `finish_commit` later calls `on_success`."""
        self.finish_commit()
        self._pending_commit = _PendingCommit(self._executor.submit(commit), on_success)

    def finish_commit(self) -> None:
        """Wait for the pending commit, if any, and either raise its exception or call its `on_success`."""
        if pending_commit := self._pending_commit:
            self._pending_commit = None
            pending_commit.future.result()
            pending_commit.on_success()

    def close(self) -> None:
        try:
            self.finish_commit()
        finally:
            self._executor.shutdown()
