"""A row without text for each recent flagged or audited post, from which the statistics are computed."""

import math
import threading
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from kafka.consumer.fetcher import ConsumerRecord
from msgspec import Struct
from numpy.typing import NDArray

from lexgan.inference.verdict import Verdict
from lexgan.text.story_key import STORY_KEY_BYTES
from lexgan_workers.settings import Settings
from lexgan_workers.stats.audit import HASH_RANGE, WEIGHT_HEADER

# At this many rows, the window is shortened to the newest `RETAINED_FRACTION` of them.
MAX_ROW_COUNT = 1_000_000
RETAINED_FRACTION = 0.9
INITIAL_CAPACITY = 1024
AUDIT_REASON = "audit"
ROW_DTYPE = np.dtype(
    [
        ("story", np.uint64),
        ("post_hash", np.int64),
        ("published_at", np.float64),
        ("score", np.float32),
        ("weight", np.float32),
        ("category", np.int32),
    ]
)

type Rows = NDArray[Any]


class CitedClaim(Struct, frozen=True):
    id: str
    text: str
    url: str | None
    rating: str | None


class Category(NamedTuple):
    """The attributes that many rows share. `reason` is the verdict's, or `AUDIT_REASON`."""

    reason: str
    model: str
    claim: CitedClaim | None


class LedgerSnapshot(NamedTuple):
    """The distinct `rows` from the Unix time `since` on. A row's `category` indexes `categories`."""

    rows: Rows
    categories: list[Category]
    since: float


class VerdictLedger:
    """The flagged and audited posts of the last `queue_hours`. It is thread safe.

    Unlike the review queue, it keeps deleted posts and evicted stories, whose absence would bias an estimate.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._rows: Rows = np.empty(INITIAL_CAPACITY, ROW_DTYPE)
        self._row_count = 0
        self._indices_by_category: dict[Category, int] = {}
        self._since = 0.0

    def add_verdicts(self, verdict_records: Iterable[tuple[Verdict, ConsumerRecord]]) -> None:
        """Add the flagged verdicts and the audit topic's verdicts, each given with its Kafka record."""
        with self._lock:
            new_rows = [row for pair in verdict_records if (row := self._create_row(*pair))]
            row_count = self._row_count + len(new_rows)
            if row_count > len(self._rows):
                capacity = max(row_count, min(2 * row_count, MAX_ROW_COUNT))
                self._rows = np.resize(self._rows[: self._row_count], capacity)
            self._rows[self._row_count : row_count] = np.array(new_rows, ROW_DTYPE)
            self._row_count = row_count
            if row_count >= MAX_ROW_COUNT:
                times = self._rows["published_at"][:row_count]
                # Rows with equal times are dropped together, so the window is the same for every topic.
                self._drop_rows_before(math.nextafter(np.quantile(times, 1 - RETAINED_FRACTION), math.inf))

    def take_snapshot(self) -> LedgerSnapshot:
        with self._lock:
            self._drop_rows_before(time.time() - self._settings.queue_hours * 3600)
            rows = self._rows[: self._row_count].copy()
            categories, since = list(self._indices_by_category), self._since
        _, first_indices = np.unique(rows["post_hash"], return_index=True)  # Delivery may be at least once.
        return LedgerSnapshot(rows[np.sort(first_indices)], categories, since)

    def _create_row(self, verdict: Verdict, record: ConsumerRecord) -> tuple[object, ...] | None:
        """Return None for other verdicts, and for another producer's record with invalid values."""
        try:
            if record.topic == self._settings.audit_topic:
                category = Category(AUDIT_REASON, verdict.model, None)
                weight = float(dict(record.headers)[WEIGHT_HEADER])
            elif verdict.decision == "flagged":
                category, weight = _create_flag_category(verdict), 1.0
            else:
                return None
            story = parse_story_key(verdict.story)
        except KeyError, TypeError, ValueError:
            return None
        if not 1 <= weight <= HASH_RANGE:
            return None
        category_index = self._indices_by_category.setdefault(category, len(self._indices_by_category))
        post_hash = hash((verdict.id, verdict.platform, story, record.topic))
        score = max(verdict.rumor_score or 0.0, verdict.claim.score if verdict.claim else 0.0)
        return story, post_hash, record.timestamp / 1000, score, weight, category_index

    def _drop_rows_before(self, cutoff_time: float) -> None:
        """Drop the older rows, and the categories that only they had."""
        self._since = max(self._since, cutoff_time)
        rows = self._rows[: self._row_count]
        rows = rows[rows["published_at"] >= self._since]
        is_used = np.bincount(rows["category"], minlength=len(self._indices_by_category)) > 0
        rows["category"] = (np.cumsum(is_used) - 1)[rows["category"]]
        categories = [category for category, index in self._indices_by_category.items() if is_used[index]]
        self._indices_by_category = {category: index for index, category in enumerate(categories)}
        self._rows[: len(rows)] = rows
        self._row_count = len(rows)


def parse_story_key(story_key: str) -> int:
    """Return `story_key` as the integer in a row. Raise ValueError if it is not a story key."""
    key_bytes = bytes.fromhex(story_key)
    if len(key_bytes) != STORY_KEY_BYTES:
        raise ValueError(f"a story key has {STORY_KEY_BYTES} bytes, not {len(key_bytes)}")
    return int.from_bytes(key_bytes)


def format_story_key(story: int) -> str:
    return story.to_bytes(STORY_KEY_BYTES).hex()


def _create_flag_category(verdict: Verdict) -> Category:
    claim = verdict.claim
    cited_claim = CitedClaim(claim.id, claim.text, claim.url, claim.rating) if claim else None
    # Verdicts from before `reason` existed have only `feedback`.
    return Category(
        verdict.reason or ("review" if verdict.feedback else "classifier"), verdict.model, cited_claim
    )
