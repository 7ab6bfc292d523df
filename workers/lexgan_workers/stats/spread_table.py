"""Merging the replicas' story counts into the list of the fastest-spreading stories."""

import heapq
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from lexgan.feeds.post import Source
from lexgan_workers.stats.spread_counter import SECONDS_PER_MINUTE, MinuteCounts

WINDOW_MINUTES = 10
MIN_POST_COUNT = 2


@dataclass
class StorySpread:
    """One story's posts on all replicas.

    Attributes:
        post_counts: The posts in each of the last `WINDOW_MINUTES`, oldest first. The last is incomplete.
        sources: Input records that contain a post of the story, newest first.
        posts_per_minute: The current minute's posts, plus those of the previous minute in proportion to its
            overlap with the last 60 seconds.
    """

    story: str = ""
    post_counts: list[int] = field(default_factory=lambda: [0] * WINDOW_MINUTES)
    sources: list[Source] = field(default_factory=list)
    posts_per_minute: float = 0.0


class SpreadTable:
    """Each replica's latest counts for each of the last `WINDOW_MINUTES`. It is thread safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts_by_key: dict[tuple[int, str], MinuteCounts] = {}  # By minute and replica.

    def add_counts(self, minute_counts: Iterable[MinuteCounts]) -> None:
        first_minute = time.time() // SECONDS_PER_MINUTE - WINDOW_MINUTES + 1
        with self._lock:
            self._counts_by_key |= {(counts.minute, counts.replica): counts for counts in minute_counts}
            self._counts_by_key = {
                key: counts for key, counts in self._counts_by_key.items() if counts.minute >= first_minute
            }

    def rank_stories(self, max_count: int) -> list[StorySpread]:
        """Return the stories with the highest `posts_per_minute`, then with the most posts in the window."""
        current_minute, elapsed_fraction = divmod(time.time() / SECONDS_PER_MINUTE, 1)
        with self._lock:
            newest_first = [self._counts_by_key[key] for key in sorted(self._counts_by_key, reverse=True)]
        spreads: defaultdict[str, StorySpread] = defaultdict(StorySpread)
        for counts in newest_first:
            # A replica's clock may be ahead of this process's.
            age_minutes = max(int(current_minute) - counts.minute, 0)
            for story_count in counts.stories if age_minutes < WINDOW_MINUTES else ():
                spread = spreads[story_count.story]
                spread.post_counts[-1 - age_minutes] += story_count.post_count
                if story_count.source:
                    spread.sources.append(story_count.source)
        for story_key, spread in spreads.items():
            *_, previous_count, current_count = spread.post_counts
            spread.story = story_key
            spread.posts_per_minute = current_count + previous_count * (1 - elapsed_fraction)
        return heapq.nlargest(
            max_count,
            (spread for spread in spreads.values() if sum(spread.post_counts) >= MIN_POST_COUNT),
            key=lambda spread: (spread.posts_per_minute, sum(spread.post_counts)),
        )
