"""A process pool that scores batches of posts and returns the results in submission order."""

import os
import signal
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from multiprocessing import get_context, parent_process
from threading import Thread
from typing import NamedTuple

import msgspec

from lexgan import Moderator
from lexgan.errors import LexganError
from lexgan.feeds.post import Post
from lexgan.inference.verdict import count_decisions

MAX_PROCESS_COUNT = 16  # the single reader process can't keep more workers busy
MAX_PENDING_BATCHES_PER_PROCESS = 2

_inherited_pool: ScanPool | None = None  # set only in worker processes


class BatchResult(NamedTuple):
    json_lines: bytes  # the verdicts to print
    decision_counts: Counter[str]  # of all posts in the batch, printed or not


class ScanPool:
    """Scores the first batch in this process, and later batches in forked worker processes.

    Forking after the first batch lets the workers inherit the loaded model and the compiled functions.
    """

    def __init__(self, moderator: Moderator, include_passed: bool, can_fork: bool) -> None:
        self._moderator = moderator
        self._include_passed = include_passed
        cpu_count = os.process_cpu_count() or 1
        self._process_count = min(cpu_count, MAX_PROCESS_COUNT) if can_fork else 1
        self._executor: ProcessPoolExecutor | None = None
        self._pending_results: deque[Future[BatchResult]] = deque()

    def submit_batch(self, posts: list[Post]) -> Iterator[BatchResult]:
        """Submit `posts`, and yield the oldest results until the pending batches are within their limit."""
        if self._executor:
            future = self._executor.submit(_score_batch_in_worker, msgspec.json.encode(posts))
            self._pending_results.append(future)
            yield from self._drain_results(MAX_PENDING_BATCHES_PER_PROCESS * self._process_count)
            return
        yield self.score_batch(posts)
        if self._process_count > 1:
            self._executor = ProcessPoolExecutor(
                self._process_count, get_context("fork"), initializer=_initialize_worker, initargs=(self,)
            )

    def flush(self, remaining_posts: list[Post]) -> Iterator[BatchResult]:
        """Yield every pending result, and then that of `remaining_posts`, scored in this process."""
        yield from self._drain_results(max_pending_count=0)
        if remaining_posts:
            yield self.score_batch(remaining_posts)

    def score_batch(self, posts: list[Post]) -> BatchResult:
        """Score `posts` in the calling process."""
        scores = self._moderator.score([post.text for post in posts])
        verdicts = self._moderator.decide(posts, scores, self._include_passed)
        decision_counts = count_decisions(verdicts, len(posts))
        if not self._include_passed:
            verdicts = [verdict for verdict in verdicts if not verdict.trusted]
        return BatchResult(msgspec.json.Encoder().encode_lines(verdicts), decision_counts)

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

    def _drain_results(self, max_pending_count: int) -> Iterator[BatchResult]:
        while len(self._pending_results) > max_pending_count:
            try:
                yield self._pending_results.popleft().result()
            except BrokenExecutor:
                raise LexganError("a scoring process was killed, possibly for lack of memory") from None


def _initialize_worker(pool: ScanPool) -> None:
    """Keep `pool` for later batches, leave SIGINT to the parent process, and exit when the parent does."""
    global _inherited_pool
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_exit_with_parent, daemon=True).start()
    _inherited_pool = pool


def _exit_with_parent() -> None:
    if parent := parent_process():
        parent.join()
    os._exit(1)


def _score_batch_in_worker(encoded_posts: bytes) -> BatchResult:
    assert _inherited_pool
    return _inherited_pool.score_batch(msgspec.json.decode(encoded_posts, type=list[Post]))
