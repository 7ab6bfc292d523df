"""The stream's Redis cache, with a short read timeout and asynchronous writes."""

import queue
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from hashlib import blake2b
from itertools import compress
from typing import Any, NamedTuple
from zlib import crc32

import msgspec
import numpy as np
import structlog

from lexgan.array_types import BoolArray
from lexgan.inference.verdict import Score, Token
from lexgan_workers.messages import Message
from lexgan_workers.settings import Settings
from lexgan_workers.storage.deletions import DeletionHistory
from lexgan_workers.storage.redis_client import SOCKET_TIMEOUT_SECONDS, open_redis, set_values
from lexgan_workers.storage.verdict_cache import VerdictCache

READ_TIMEOUT_SECONDS = 0.05
BACKOFF_SECONDS = 1  # Redis is not used for this long after an error.
MAX_QUEUED_WRITES = 8
# Verdicts are dropped if the deletion history is still behind after this many attempts to store them.
VERDICT_WRITE_ATTEMPTS = 10
VERDICT_RETRY_DELAY_SECONDS = 0.1
CHECKSUM_BYTES = 4
# The checksum's initial value. Increment it whenever the same model gives a text another score, story key
# or explanation, so that the entries of earlier releases become misses.
ENTRY_VERSION = 1
RECENT_TEXT_SLOT_COUNT = 2**20
# A miss costs a quarter as much as scoring. So of the texts that are new to this replica, a batch looks up
# this many, and the others only if the fraction `MIN_NEW_TEXT_HIT_RATE` of those are hits.
NEW_TEXT_SAMPLE_SIZE = 128
MIN_NEW_TEXT_HIT_RATE = 0.2

log = structlog.get_logger()
# A payload is (rumor, anomaly, story, tokens), and each token is (start, end, evidence, suspicion).
_payload_encoder = msgspec.msgpack.Encoder()
_payload_decoder = msgspec.msgpack.Decoder(tuple[float, float, str, list[tuple[int, int, float, float]]])


class ScoreLookupResult(NamedTuple):
    """`scores` has one element per input text."""

    scores: list[Score]
    entries_to_store: dict[bytes, Score]
    hit_count: int


class _PendingWrite(NamedTuple):
    scores_by_key: dict[bytes, Score]
    verdict_messages: Sequence[Message]


class ScoreCache:
    """Caches scores by model version and text, and the verdicts of posts not in `deletion_history`.

    A Redis failure never raises an exception: reads miss and writes are dropped.
    """

    def __init__(self, settings: Settings, deletion_history: DeletionHistory) -> None:
        self._redis = open_redis(settings)
        self._ttl_seconds = settings.cache_seconds
        self._verdict_cache = VerdictCache(settings)
        self._deletion_history = deletion_history
        self._recent_texts = RecentTextFilter()
        self._read_executor = ThreadPoolExecutor(1, "lexgan-cache-read")
        self._last_read: Future[Any] | None = None
        self._write_queue: queue.Queue[_PendingWrite | None] = queue.Queue(MAX_QUEUED_WRITES)
        self._backoff_until = 0.0
        self._is_failing = False
        self._write_thread = threading.Thread(
            target=self._process_write_queue, name="lexgan-cache-write", daemon=True
        )
        self._write_thread.start()

    def get_or_compute_scores(
        self, texts: Sequence[str], model_version: str, score_texts: Callable[[list[str]], list[Score]]
    ) -> ScoreLookupResult:
        """Look up the `texts` that are likely to be cached, and call `score_texts` once for the others.

        Most texts never repeat. So a score is selected for storage only if it has an explanation, which is
        expensive, or if its text has repeated.
        """
        distinct_texts = list(dict.fromkeys(texts))
        is_repeat = self._recent_texts.check_and_add_texts(distinct_texts)
        repeated_texts = set(compress(distinct_texts, is_repeat.tolist()))
        new_texts = list(compress(distinct_texts, (~is_repeat).tolist()))
        cached_scores = self._read_likely_scores(repeated_texts, new_texts, model_version)

        uncached_texts = [text for text in distinct_texts if text not in cached_scores]
        new_scores = score_texts(uncached_texts) if uncached_texts else []
        scores_by_text = dict(zip(uncached_texts, new_scores, strict=True))
        entries_to_store = {
            _compute_key(text, model_version): score
            for text, score in scores_by_text.items()
            if score.tokens or text in repeated_texts
        }
        scores_by_text |= cached_scores
        return ScoreLookupResult(
            [scores_by_text[text] for text in texts], entries_to_store, len(cached_scores)
        )

    def enqueue_write(
        self, entries_to_store: dict[bytes, Score], verdict_messages: Sequence[Message]
    ) -> None:
        """Queue scores and published verdicts for the write thread. Drop them if the queue is full."""
        if self._is_available() and (entries_to_store or verdict_messages):
            with suppress(queue.Full):
                self._write_queue.put_nowait(_PendingWrite(entries_to_store, verdict_messages))

    def close(self) -> None:
        """Stop both threads, after a bounded wait for the queued writes."""
        with suppress(queue.Full):
            self._write_queue.put(None, timeout=SOCKET_TIMEOUT_SECONDS)
        self._write_thread.join(SOCKET_TIMEOUT_SECONDS)
        self._read_executor.shutdown(wait=False)

    def _is_available(self) -> bool:
        is_read_pending = self._last_read is not None and not self._last_read.done()
        return self._redis is not None and not is_read_pending and time.monotonic() >= self._backoff_until

    def _read_likely_scores(
        self, repeated_texts: Collection[str], new_texts: Sequence[str], model_version: str
    ) -> dict[str, Score]:
        """Return the cached scores of `repeated_texts`, and of `new_texts` as far as a sample justifies."""
        sampled_texts = new_texts[:NEW_TEXT_SAMPLE_SIZE]
        scores_by_text = self._read_scores([*repeated_texts, *sampled_texts], model_version)
        if len(scores_by_text.keys() & sampled_texts) >= MIN_NEW_TEXT_HIT_RATE * NEW_TEXT_SAMPLE_SIZE:
            scores_by_text |= self._read_scores(new_texts[NEW_TEXT_SAMPLE_SIZE:], model_version)
        return scores_by_text

    def _read_scores(self, texts: Sequence[str], model_version: str) -> dict[str, Score]:
        if not (texts and self._redis and self._is_available()):
            return {}
        keys = [_compute_key(text, model_version) for text in texts]
        # The read runs on another thread, so that the timeout covers every step, including DNS resolution.
        self._last_read = self._read_executor.submit(self._redis.mget, keys)
        try:
            entries = self._last_read.result(READ_TIMEOUT_SECONDS)
        except Exception as error:
            self._start_backoff(error)
            return {}
        if self._is_failing:
            self._is_failing = False
            log.info("cache_available")
        return {
            text: score
            for text, key, entry in zip(texts, keys, entries, strict=True)
            if entry and (score := _decode_entry(key, entry, text))
        }

    def _process_write_queue(self) -> None:
        while self._redis and (pending_write := self._write_queue.get()):
            scores_by_key, verdict_messages = pending_write
            entries_by_key = {key: _encode_entry(key, score) for key, score in scores_by_key.items()}
            try:
                if entries_by_key:
                    set_values(self._redis, entries_by_key, self._ttl_seconds)
                if verdict_messages:
                    self._store_verdicts(verdict_messages)
            except Exception as error:
                self._start_backoff(error)

    def _store_verdicts(self, verdict_messages: Sequence[Message]) -> None:
        for _ in range(VERDICT_WRITE_ATTEMPTS):
            if self._verdict_cache.try_store_verdicts(verdict_messages, self._deletion_history):
                return
            time.sleep(VERDICT_RETRY_DELAY_SECONDS)

    def _start_backoff(self, error: Exception) -> None:
        self._backoff_until = time.monotonic() + BACKOFF_SECONDS
        if not self._is_failing:
            self._is_failing = True
            # Log only the type: Redis quotes the arguments of a rejected command, which contain post text.
            log.warning("cache_unavailable", error=type(error).__name__)


def _compute_key(text: str, model_version: str) -> bytes:
    return f"lexgan:score:{model_version}:".encode() + blake2b(text.encode(), digest_size=16).digest()


def _compute_checksum(key: bytes, payload: bytes) -> bytes:
    return crc32(key + payload, ENTRY_VERSION).to_bytes(CHECKSUM_BYTES)


def _encode_entry(key: bytes, score: Score) -> bytes:
    """Return a checksum followed by the MessagePack payload of `score`.

    The entry contains no post text, because a deletion has only the post id and cannot compute `key`. The
    checksum also covers `key`, so a corrupt entry that still parses is a miss and never a wrong score.
    """
    token_fields = [(token.start, token.end, token.evidence, token.suspicion) for token in score.tokens]
    payload = _payload_encoder.encode((score.rumor, score.anomaly, score.story, token_fields))
    return _compute_checksum(key, payload) + payload


def _decode_entry(key: bytes, entry: bytes, text: str) -> Score | None:
    """Return the score in `entry`, with its tokens sliced from `text`, or None if `entry` is corrupt."""
    payload = entry[CHECKSUM_BYTES:]
    if entry[:CHECKSUM_BYTES] != _compute_checksum(key, payload):
        return None
    try:
        rumor, anomaly, story, token_fields = _payload_decoder.decode(payload)
    except msgspec.DecodeError:
        return None
    tokens = [
        Token(text[start:end], start, end, evidence, suspicion)
        for start, end, evidence, suspicion in token_fields
    ]
    return Score(rumor, anomaly, story, tuple(tokens))


class RecentTextFilter:
    """An approximate set of recent texts: a direct-mapped table of their hashes.

    A text is evicted when another maps to its slot, on average after `RECENT_TEXT_SLOT_COUNT` insertions.
    """

    def __init__(self) -> None:
        self._slot_hashes = np.zeros(RECENT_TEXT_SLOT_COUNT, np.int64)

    def check_and_add_texts(self, texts: Collection[str]) -> BoolArray:
        """Add `texts`, and return a mask of those that were already present."""
        text_hashes = np.fromiter(map(hash, texts), np.int64, len(texts))
        slot_indices = text_hashes % RECENT_TEXT_SLOT_COUNT
        was_present: BoolArray = self._slot_hashes[slot_indices] == text_hashes
        self._slot_hashes[slot_indices] = text_hashes
        return was_present
