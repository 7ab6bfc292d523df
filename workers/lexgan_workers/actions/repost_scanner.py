"""The thread that searches the input topic for the passed posts of confirmed stories."""

import time
from collections.abc import Callable, Container, Iterable, Sequence

from lexgan.feeds.post import Post
from lexgan.text.normalization import normalize_texts
from lexgan.text.story_key import compute_story_keys
from lexgan_workers.actions.ledger import StoryPost
from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.kafka.topic_reader import open_topic_reader
from lexgan_workers.settings import Settings
from lexgan_workers.storage.deletions import get_post_reference
from lexgan_workers.stream.recent_posts import read_recent_posts

SCANNED_RECORD_COUNT = 200_000
# By this time after a confirmation, every replica flags the story's reposts.
SCAN_DELAY_SECONDS = 5.0
# The pause after a scan is this multiple of its CPU time.
THROTTLE_FACTOR = 20


class RepostScanner(RetryingThread):
    """After `request_scan`, passes the recent posts of `confirmed_stories` to `add_posts`.

    The review queue lacks the posts that passed before the confirmation reached the stream's replicas.
    """

    def __init__(
        self,
        settings: Settings,
        confirmed_stories: Container[str],
        add_posts: Callable[[Iterable[StoryPost]], None],
    ) -> None:
        super().__init__("reposts")
        self._settings = settings
        self._confirmed_stories = confirmed_stories
        self._add_posts = add_posts
        self._requested_count = 0
        self._completed_count = 0

    def request_scan(self) -> None:
        self._requested_count += 1

    def run_until_stopped(self) -> None:
        requested_count = self._requested_count
        while not self.stop_requested.wait(SCAN_DELAY_SECONDS):
            if requested_count > self._completed_count:
                started_at = time.thread_time()
                self._add_posts(self._find_reposts())
                self._completed_count = requested_count
                self.stop_requested.wait(THROTTLE_FACTOR * (time.thread_time() - started_at))
            requested_count = self._requested_count

    def _find_reposts(self) -> list[StoryPost]:
        """Return the recent posts of confirmed stories, except those whose id also has another text.

        The versions of an edited post can be in different partitions, so their order is unknown.
        """
        reposts: list[StoryPost] = []
        other_post_keys: set[tuple[str | None, str]] = set()
        with open_topic_reader(self._settings, replace_corrupt_batches=True) as reader:
            for posts in read_recent_posts(self._settings, reader, SCANNED_RECORD_COUNT):
                for post, story_key in zip(posts, _compute_story_keys(posts), strict=True):
                    if story_key in self._confirmed_stories:
                        reposts.append((story_key, get_post_reference(post)))
                    else:
                        other_post_keys.add((post.platform, post.id))
                if self.stop_requested.is_set():
                    return []
        return [(key, post) for key, post in reposts if (post.platform, post.id) not in other_post_keys]


def _compute_story_keys(posts: Sequence[Post]) -> list[str]:
    texts = [post.text for post in posts]
    return compute_story_keys(texts, normalize_texts(texts))
