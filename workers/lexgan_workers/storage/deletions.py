"""Matching posts against delete notices: exactly for one batch, and compactly for all recent notices."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import numpy as np
from msgspec import Struct

from lexgan.array_types import BoolArray, Int64Array
from lexgan.feeds.metadata import normalize_platform
from lexgan.feeds.post import Post
from lexgan.inference.verdict import Verdict
from lexgan_workers.formats.delete_notice import DeleteNotice

AT_URI_PREFIX = "at://"
# `DeletionHistory` remembers at least this many of the newest notices, and at most twice as many.
HISTORY_POST_COUNT = 2_000_000
HISTORY_ACCOUNT_COUNT = 100_000
HASHES_PER_NOTICE = 2
MAX_UNMERGED_HASHES = 50_000


class PostReference(Struct, frozen=True, gc=False):
    """The attributes of a post that a delete notice can match. A verdict's JSON decodes as this type.

    Attributes:
        posted_at: A Unix time at which the post already existed, or 0 if unknown. A suspended or protected
            account can return, so its notice doesn't match posts from after the notice.
    """

    id: str
    platform: str | None = None
    author_id: str | None = None
    posted_at: float = 0.0


def get_account_id(post_id: str, author_id: str | None) -> str | None:
    """Return `author_id`, or else the DID in a Bluesky post id of the form `at://DID/...`."""
    if not author_id and post_id.startswith(AT_URI_PREFIX):
        return post_id.split("/")[2]
    return author_id


def parse_post_time(created_at: str | None) -> float:
    """Return an RFC 3339 time as a Unix time, or 0 if it is missing or invalid."""
    try:
        return datetime.fromisoformat(created_at).timestamp() if created_at else 0.0
    except ValueError:
        return 0.0


def get_post_reference(post: Post | Verdict) -> PostReference:
    return PostReference(post.id, post.platform, post.author_id, parse_post_time(post.created_at))


def is_same_platform(first_platform: str | None, second_platform: str | None) -> bool:
    """Return whether two platform names match. A missing name matches every platform."""
    if not (first_platform and second_platform):
        return True
    return normalize_platform(first_platform) == normalize_platform(second_platform)


class DeletionSet:
    """Delete notices, indexed by id. A store finds candidates by id, and confirms them with `matches`."""

    def __init__(self, notices: Iterable[DeleteNotice] = ()) -> None:
        self.notices_by_post_id: dict[str, list[DeleteNotice]] = {}
        self.notices_by_account_id: dict[str, list[DeleteNotice]] = {}
        self.add_notices(notices)

    def __bool__(self) -> bool:
        return bool(self.notices_by_post_id or self.notices_by_account_id)

    def add_notices(self, notices: Iterable[DeleteNotice]) -> None:
        for notice in notices:
            index = self.notices_by_account_id if notice.scope == "account" else self.notices_by_post_id
            index.setdefault(notice.id, []).append(notice)

    def matches(self, post: PostReference) -> bool:
        for notice in self.notices_by_post_id.get(post.id, ()):
            if is_same_platform(notice.platform, post.platform):
                return True
        for notice in self.notices_by_account_id.get(get_account_id(post.id, post.author_id) or "", ()):
            if is_same_platform(notice.platform, post.platform) and post.posted_at <= notice.published_at:
                return True
        return False


class DeletionHistory:
    """The newest delete notices, in bounded memory. It is thread safe.

    A post's notice is stored as two 64-bit hashes: of its id, and of its id and platform.

    Attributes:
        read_offsets: For each partition of the deleted topic, an offset below which all notices have been
            added. It is None until the topic has been read to its end.
    """

    def __init__(self) -> None:
        self.read_offsets: Mapping[int, int] | None = None
        self._write_lock = threading.Lock()
        no_hashes = np.empty(0, np.int64)
        # Sorted arrays, newest first: unmerged hashes, the current generation and the previous one.
        self._hash_tiers: tuple[Int64Array, Int64Array, Int64Array] = (no_hashes, no_hashes, no_hashes)
        self._account_generations = (DeletionSet(), DeletionSet())

    def add_notices(self, notices: Sequence[DeleteNotice]) -> None:
        post_notices = [notice for notice in notices if notice.scope == "post"]
        hashes = [hash(notice.id) for notice in post_notices]
        hashes += [hash((notice.id, normalize_platform(notice.platform))) for notice in post_notices]
        with self._write_lock:
            if hashes:
                self._add_hashes(np.array(hashes, np.int64)[~self._contains_hashes(hashes)])
            current_accounts, _ = self._account_generations
            current_accounts.add_notices(notice for notice in notices if notice.scope == "account")
            if len(current_accounts.notices_by_account_id) >= HISTORY_ACCOUNT_COUNT:
                self._account_generations = (DeletionSet(), current_accounts)

    def match_posts(self, posts: Sequence[PostReference]) -> list[bool]:
        """Return, for each of `posts`, whether a notice matches it."""
        is_deleted = self._contains_hashes([hash(post.id) for post in posts])
        for index in np.flatnonzero(is_deleted).tolist():
            post = posts[index]
            if post.platform:
                platforms = (normalize_platform(post.platform), "")
                is_deleted[index] = self._contains_hashes([hash((post.id, name)) for name in platforms]).any()
        for accounts in filter(None, self._account_generations):
            is_deleted |= np.array([accounts.matches(post) for post in posts], np.bool_)
        deleted_flags: list[bool] = is_deleted.tolist()
        return deleted_flags

    def matches(self, post: PostReference) -> bool:
        return self.match_posts([post])[0]

    def _add_hashes(self, new_hashes: Int64Array) -> None:
        unmerged, current, previous = self._hash_tiers
        unmerged = _merge_sorted(unmerged, new_hashes)
        if len(unmerged) >= MAX_UNMERGED_HASHES:
            unmerged, current = np.empty(0, np.int64), _merge_sorted(current, unmerged)
        if len(current) >= HISTORY_POST_COUNT * HASHES_PER_NOTICE:
            current, previous = np.empty(0, np.int64), current
        self._hash_tiers = (unmerged, current, previous)

    def _contains_hashes(self, hashes: list[int]) -> BoolArray:
        queries = np.array(hashes, np.int64)
        is_found = np.zeros(len(queries), np.bool_)
        for tier in self._hash_tiers:
            if len(tier):
                is_found |= tier.take(tier.searchsorted(queries), mode="clip") == queries
        return is_found


def _merge_sorted(sorted_hashes: Int64Array, new_hashes: Int64Array) -> Int64Array:
    # NumPy's stable sort of 64-bit integers is a timsort, which takes linear time on sorted runs.
    return np.sort(np.concatenate([sorted_hashes, new_hashes]), kind="stable")
