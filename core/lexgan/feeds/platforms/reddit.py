"""Reddit: submissions and comments, bare as in dumps, or in the API's things and listings."""

from datetime import UTC, datetime
from typing import Any

from lexgan.feeds.json_parsing import (
    JsonObject,
    RejectedError,
    get_list,
    get_nested_value,
    get_nested_values,
    has_any_key,
)
from lexgan.feeds.metadata import create_metadata
from lexgan.feeds.platforms.extracted_post import ExtractedPost, Extraction, get_post_id
from lexgan.feeds.platforms.post_text import append_parts, decode_html_entities, join_poll_options

PLATFORM = "reddit"

_COMMENT_KIND = "t1"
_SUBMISSION_KIND = "t3"
_TEXT_KEYS = ("title", "selftext", "body")
_REMOVAL_NOTICES = (
    "[deleted]",
    "[removed]",
    "[deleted by user]",
    "[ removed by reddit ]",
    "[ removed by moderator ]",
    "[ removed by reddit in response to a copyright notice. ]",
    "[ removed by reddit on account of violating the [content policy](/help/contentpolicy). ]",
)


def extract_reddit_message(message: JsonObject) -> Extraction | None:
    """Return the posts in `message`, or None if it is not Reddit's."""
    if message.get("kind") in ("Listing", _COMMENT_KIND, _SUBMISSION_KIND) and "data" in message:
        return map(_extract_post, _find_posts([message]))
    has_reddit_key = has_any_key(message, ("subreddit", "subreddit_id", "selftext"))
    if has_reddit_key and str in [type(message.get(key)) for key in _TEXT_KEYS]:
        return [_extract_post(message)]
    return None


def _find_posts(things: list[Any]) -> list[Any]:
    """Return the submissions and comments among `things`, their children and their replies."""
    posts = []
    for thing in things:
        kind = get_nested_value(thing, "kind")
        if kind == "Listing":
            posts += _find_posts(get_list(thing, "data", "children"))
        elif kind in (_COMMENT_KIND, _SUBMISSION_KIND):
            posts += [thing.get("data"), *_find_posts([get_nested_value(thing, "data", "replies")])]
    return posts


def _extract_post(post: Any) -> ExtractedPost:
    """Extract a submission or a comment. A crosspost has its own title, and then the original's text."""
    if not isinstance(post, dict):
        raise RejectedError("the Reddit post is not a JSON object")
    parts = _get_parts(post) + _get_parts(get_nested_value(post, "crosspost_parent_list", "0"))
    # The API escapes Markdown that may itself contain entities, such as "&#x200B;" for an empty line.
    texts = [decode_html_entities(decode_html_entities(part)) for part in parts if _is_user_text(part)]
    author = post.get("author")
    permalink = post.get("permalink")
    is_relative = isinstance(permalink, str) and permalink.startswith("/")
    metadata = create_metadata(
        PLATFORM,
        None if author == "[deleted]" else author,
        post.get("author_fullname"),
        _format_unix_time(post.get("created_utc")),
        f"https://www.reddit.com{permalink}" if is_relative else permalink,
    )
    text = append_parts(texts[0], texts[1:]) if texts else ""
    return ExtractedPost(get_post_id(post), text, post, metadata)


def _get_parts(post: Any) -> list[Any]:
    if not isinstance(post, dict):
        return []
    parts = [post[key] for key in _TEXT_KEYS if key in post]
    if media := post.get("media"):
        parts.append(get_nested_value(media, "oembed", "title"))
    if gallery := post.get("gallery_data"):
        parts += get_nested_values(get_list(gallery, "items"), "caption")
    if poll := post.get("poll_data"):
        parts.append(join_poll_options(get_nested_values(get_list(poll, "options"), "text")))
    return parts


def _is_user_text(part: Any) -> bool:
    return isinstance(part, str) and part != "" and part.strip().lower() not in _REMOVAL_NOTICES


def _format_unix_time(seconds: Any) -> str | None:
    """Return `seconds` in ISO 8601 format, or None if it is invalid. Older dumps have it as a string."""
    try:
        return datetime.fromtimestamp(float(seconds), UTC).replace(tzinfo=None).isoformat()
    except TypeError, ValueError, OverflowError, OSError:
        return None
