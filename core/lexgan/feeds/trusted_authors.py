"""The accounts whose posts the model alone never sends to review."""

import re
from collections.abc import Iterable

from lexgan.feeds.metadata import normalize_platform
from lexgan.feeds.post import Post

HANDLE_PREFIX = "@"
BLUESKY_ID_PREFIX = "did:"
# An entry for one of these platforms that doesn't match its pattern is a handle without `HANDLE_PREFIX`.
_ID_PATTERNS_BY_PLATFORM = {
    "x": re.compile(r"[0-9]+"),
    "bluesky": re.compile(r"did:\S+"),
    "reddit": re.compile(r"t2_\w+"),
    "mastodon": re.compile(r"[^@\s]*[0-9][^@\s]*"),
}


class TrustedAuthors:
    """A set of accounts, each given as `PLATFORM:ID` or `PLATFORM:@HANDLE`.

    An entry matches on its own platform only, and an entry without `PLATFORM:` matches only posts without a
    platform. An id is compared with `Post.author_id`, or with `Post.author` if the post has no `author_id`,
    so an account can't be trusted by taking a trusted id as its name.

    Raises:
        ValueError: An entry has no account, or its id is invalid on its platform.
    """

    def __init__(self, entries: Iterable[str] = ()) -> None:
        self._ids: set[tuple[str, str]] = set()
        self._handles: set[tuple[str, bytes]] = set()
        for entry in entries:
            platform, account = _parse_entry(entry)
            if account.startswith(HANDLE_PREFIX):
                self._handles.add((platform, _normalize_handle(account.removeprefix(HANDLE_PREFIX))))
            else:
                self._ids.add((platform, account))

    def matches(self, post: Post) -> bool:
        account_id = post.author_id or post.author
        if not account_id:
            return False
        platform = normalize_platform(post.platform)
        handle = _normalize_handle(post.author or account_id)
        return (platform, account_id) in self._ids or (platform, handle) in self._handles


def _parse_entry(entry: str) -> tuple[str, str]:
    """Return the platform of `entry`, which may be empty, and its id or prefixed handle."""
    if entry.startswith(BLUESKY_ID_PREFIX):
        return "bluesky", entry
    platform_name, account = entry.split(":", 1) if ":" in entry else ("", entry)
    platform, account = normalize_platform(platform_name.strip()), account.strip()
    if not account.removeprefix(HANDLE_PREFIX) or account.startswith("//"):
        raise ValueError(f"{entry!r} is not of the form PLATFORM:ID or PLATFORM:@HANDLE")
    id_pattern = _ID_PATTERNS_BY_PLATFORM.get(platform)
    if id_pattern and not account.startswith(HANDLE_PREFIX) and not id_pattern.fullmatch(account):
        raise ValueError(
            f"{account!r} is not an account id on {platform}: a handle is '{platform}:@{account}'"
        )
    return platform, account


def _normalize_handle(handle: str) -> bytes:
    """Lower the case of ASCII letters only. `str.lower` would also map the Kelvin sign to `k`."""
    return handle.encode(errors="surrogatepass").lower()
