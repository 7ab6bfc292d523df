"""The audit sample: passed posts that are chosen by the hash of their id, and published for review.

Posts are sampled, not stories. A sample of stories would usually omit the few large ones that make up most
missed posts, and no interval computed from it would cover the true recall.
"""

import math
import time
from collections.abc import Sequence
from zlib import crc32

import numpy as np
from msgspec.json import encode as encode_json

from lexgan import Moderator
from lexgan.feeds.post import Post, Source
from lexgan.inference.verdict import Score
from lexgan_workers.messages import Message
from lexgan_workers.settings import Settings
from lexgan_workers.stats.origin import create_origin_header

# The number of passed posts that an audit record represents, as a decimal number.
WEIGHT_HEADER = "lexgan-weight"
# Under a constant load, one replica's sample converges to at most this many posts in `BUDGET_SECONDS`.
BUDGET_POST_COUNT = 5000
BUDGET_SECONDS = 3600
HASH_RANGE = 2**32


class AuditRateLimiter:
    """Lowers the sample rate below `max_rate` when a replica's throughput would exceed the budget.

    The rate depends on earlier batches only, so `1 / rate` is an unbiased weight for each sampled post.
    """

    def __init__(self, max_rate: float) -> None:
        self.rate = max_rate
        self._max_rate = max_rate
        self._decayed_post_count = 0.0
        self._updated_at = time.monotonic()

    def record_posts(self, post_count: int) -> None:
        now = time.monotonic()
        decay_factor = math.exp((self._updated_at - now) / BUDGET_SECONDS)
        self._decayed_post_count = self._decayed_post_count * decay_factor + post_count
        self._updated_at = now
        self.rate = min(self._max_rate, BUDGET_POST_COUNT / max(self._decayed_post_count, 1))


def select_sample_indices(post_ids: Sequence[str], rate: float) -> list[int]:
    """Return the indices of the `post_ids` whose hash is in the lowest fraction `rate` of its range."""
    hashes = np.fromiter(map(crc32, map(str.encode, post_ids)), np.uint32, len(post_ids))
    # CRC-32 is linear, so consecutive ids have related checksums. MurmurHash3's finaliser decorrelates them.
    hashes = (hashes ^ hashes >> 16) * 0x85EBCA6B
    hashes = (hashes ^ hashes >> 13) * 0xC2B2AE35
    indices: list[int] = np.flatnonzero((hashes ^ hashes >> 16) < rate * HASH_RANGE).tolist()
    return indices


def create_audit_messages(
    posts: Sequence[Post], scores: Sequence[Score], moderator: Moderator, rate: float, settings: Settings
) -> list[tuple[Source | None, Message]]:
    """Return the source and the weighted verdict of each of `posts` that is sampled at `rate` and passes."""
    if not rate or not (indices := select_sample_indices([post.id for post in posts], rate)):
        return []
    verdicts = moderator.decide([posts[index] for index in indices], [scores[index] for index in indices])
    headers = [(WEIGHT_HEADER, repr(1 / rate).encode()), create_origin_header(settings)]
    return [
        (verdict.source, Message(verdict.id.encode(), encode_json(verdict), headers))
        for verdict in verdicts
        if verdict.decision == "passed"
    ]


def compute_audit_priority(story_key: str, post_count: int) -> float:
    """Return a pseudorandom rank, independent of the score. A higher value is reviewed first.

    This is priority sampling: a story is among the first with probability proportional to `post_count`.
    """
    return post_count * HASH_RANGE / (crc32(story_key.encode()) + 1)
