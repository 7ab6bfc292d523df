"""Scheduling concurrent scoring requests: dynamic batching, with a bound on the work of each step."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from lexgan.errors import LexganError
from lexgan.feeds.post import Post
from lexgan.inference.verdict import Verdict

# The scoring cost of one call to the model, unless a single post has more.
MAX_STEP_COST = 2**16
# A request up to this cost never waits for a larger request.
MAX_SMALL_REQUEST_COST = 2**13
# The cost of a post besides its text. It bounds the number of short posts in a step.
FIXED_POST_COST = 16

type ModerateFunction = Callable[[list[Post]], list[Verdict]]


class _Chunk(NamedTuple):
    """Consecutive posts of one request."""

    posts: list[Post]
    cost: int


class _PendingChunk(NamedTuple):
    chunk: _Chunk
    future: asyncio.Future[list[Verdict]]


class RequestScheduler:
    """Scores small and large requests on separate threads, because one post can take seconds.

    A request queues one chunk at a time, so the large requests are served round-robin.
    """

    def __init__(self, moderate: ModerateFunction) -> None:
        self._small_request_batcher = _ChunkBatcher(moderate, "lexgan-score-small")
        self._large_request_batcher = _ChunkBatcher(moderate, "lexgan-score-large")

    async def moderate(self, posts: Sequence[Post], text_costs: Sequence[int]) -> list[Verdict]:
        """Return the verdicts on `posts`. `text_costs` has the scoring cost of each post's text."""
        chunks = list(_split_into_chunks(posts, text_costs))
        is_small = sum(chunk.cost for chunk in chunks) <= MAX_SMALL_REQUEST_COST
        batcher = self._small_request_batcher if is_small else self._large_request_batcher
        return [verdict for chunk in chunks for verdict in await batcher.moderate(chunk)]


class _ChunkBatcher:
    """Scores as one batch the chunks that arrive while its thread is busy. None waits for a batch to fill."""

    def __init__(self, moderate: ModerateFunction, thread_name: str) -> None:
        self._moderate = moderate
        self._executor = ThreadPoolExecutor(1, thread_name)
        self._pending_chunks: dict[asyncio.Future[list[Verdict]], _PendingChunk] = {}  # oldest first
        self._scoring_task: asyncio.Task[None] | None = None

    async def moderate(self, chunk: _Chunk) -> list[Verdict]:
        future: asyncio.Future[list[Verdict]] = asyncio.get_running_loop().create_future()
        self._pending_chunks[future] = _PendingChunk(chunk, future)
        if not self._scoring_task or self._scoring_task.done():
            self._scoring_task = asyncio.create_task(self._score_pending_chunks())
        try:
            # A cancelled request must not cancel the future, which a running step will still resolve.
            return await asyncio.shield(future)
        finally:
            self._pending_chunks.pop(future, None)

    async def _score_pending_chunks(self) -> None:
        while self._pending_chunks:
            await self._score_batch(self._dequeue_batch())

    async def _score_batch(self, batch: list[_PendingChunk]) -> None:
        posts = [post for pending in batch for post in pending.chunk.posts]
        try:
            verdicts = iter(
                await asyncio.get_running_loop().run_in_executor(self._executor, self._moderate, posts)
            )
        except LexganError as error:
            # The service is unavailable. Otherwise each queued batch would wait for its own timeout.
            for pending in (*batch, *self._pending_chunks.values()):
                pending.future.set_exception(error)
            self._pending_chunks.clear()
        except Exception as error:
            if len(batch) == 1:
                batch[0].future.set_exception(error)
            else:  # One request's post must not fail the other requests.
                for pending in batch:
                    await self._score_batch([pending])
        else:
            for pending in batch:
                pending.future.set_result(list(islice(verdicts, len(pending.chunk.posts))))

    def _dequeue_batch(self) -> list[_PendingChunk]:
        """Remove and return the oldest pending chunks that fit `MAX_STEP_COST`, and at least one."""
        batch: list[_PendingChunk] = []
        batch_cost = 0
        for pending in self._pending_chunks.values():
            batch_cost += pending.chunk.cost
            if batch and batch_cost > MAX_STEP_COST:
                break
            batch.append(pending)
        for pending in batch:
            del self._pending_chunks[pending.future]
        return batch


def _split_into_chunks(posts: Sequence[Post], text_costs: Sequence[int]) -> Iterator[_Chunk]:
    """Yield `posts` in order, in chunks that fit `MAX_STEP_COST` or have one post."""
    chunk_posts: list[Post] = []
    chunk_cost = 0
    for post, text_cost in zip(posts, text_costs, strict=True):
        post_cost = text_cost + FIXED_POST_COST
        if chunk_posts and chunk_cost + post_cost > MAX_STEP_COST:
            yield _Chunk(chunk_posts, chunk_cost)
            chunk_posts, chunk_cost = [], 0
        chunk_posts.append(post)
        chunk_cost += post_cost
    if chunk_posts:
        yield _Chunk(chunk_posts, chunk_cost)
