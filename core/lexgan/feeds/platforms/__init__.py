"""Detection of the platform that wrote a message: X, Bluesky, Mastodon or Reddit."""

from lexgan.feeds.json_parsing import JsonObject, get_list, get_object, has_any_key
from lexgan.feeds.platforms.bluesky import BLUESKY_POST_COLLECTION, extract_bluesky_message
from lexgan.feeds.platforms.extracted_post import Extraction
from lexgan.feeds.platforms.mastodon import STATUS_KEYS, extract_mastodon_message, extract_status, is_status
from lexgan.feeds.platforms.reddit import extract_reddit_message
from lexgan.feeds.platforms.x_events import extract_x_envelope
from lexgan.feeds.platforms.x_posts import V1_KEYS, V2_KEYS, extract_v1_post, extract_v2_posts

__all__ = ["BLUESKY_POST_COLLECTION", "PLATFORM_KEYS", "TWEET_KEYS", "extract_platform_posts"]

TWEET_KEYS = V1_KEYS + V2_KEYS
# A message that has a `text` is a platform's only if one of these keys is non-null.
PLATFORM_KEYS = TWEET_KEYS + STATUS_KEYS

_TWEET_KEY_SET = frozenset(TWEET_KEYS)


def extract_platform_posts(message: JsonObject) -> Extraction | None:
    """Return the posts or the deletion in `message`, or None if it matches no platform's schema.

    Raises:
        RejectedError: `message` matches a schema but has an invalid id or text. Iteration may raise it too.
    """
    if not _TWEET_KEY_SET.isdisjoint(message):
        if has_any_key(message, V1_KEYS):
            return [extract_v1_post(message)]
        if has_any_key(message, V2_KEYS):
            return extract_v2_posts(message, None)
    if message.get("text") is not None and not is_status(message):
        return None
    if "data" in message and has_any_key(get_object(message, "data"), V2_KEYS):
        return extract_x_envelope(message)
    # A search page of Mastodon or Twitter v1.1.
    if "statuses" in message and (statuses := get_list(message, "statuses")):
        return (
            extract_status(status) if is_status(status) else extract_v1_post(status) for status in statuses
        )
    # X is last, because other platforms' messages have `data` too.
    for extract in (
        extract_bluesky_message,
        extract_mastodon_message,
        extract_reddit_message,
        extract_x_envelope,
    ):
        if (extraction := extract(message)) is not None:
            return extraction
    return None
