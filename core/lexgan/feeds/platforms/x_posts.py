"""X's posts: Twitter v1.1 tweets, an account archive's elements, and v2 posts with their expansions."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from lexgan.feeds.json_parsing import (
    JsonObject,
    get_list,
    get_nested_value,
    get_nested_values,
    get_object,
    validate_text,
)
from lexgan.feeds.metadata import create_metadata
from lexgan.feeds.platforms.extracted_post import ExtractedPost, get_post_id
from lexgan.feeds.platforms.post_text import append_parts, decode_html_entities, join_poll_options

PLATFORM = "x"

# A non-null value under any of these keys identifies a tweet of that API version.
V1_KEYS = ("id_str", "full_text", "extended_tweet", "retweeted_status")
V2_KEYS = (
    "edit_history_tweet_ids",
    "edit_history_post_ids",
    "note_tweet",
    "note_post",
    "referenced_tweets",
    "referenced_posts",
)

# In order of preference: the later paths may hold truncated text.
_TEXT_PATHS = (
    ("note_tweet", "text"),
    ("note_post", "text"),
    ("extended_tweet", "full_text"),
    ("full_text", None),
    ("text", None),
)


def extract_v1_post(tweet: Any) -> ExtractedPost:
    """Extract a v1.1 tweet. A retweet's own text is truncated, so it gets the original tweet's text."""
    original = get_nested_value(tweet, "retweeted_status")
    text = _build_v1_text_with_attachments(original if isinstance(original, dict) else tweet)
    user = get_object(tweet, "user")
    author_id = user.get("id_str") or user.get("id") or tweet.get("author_id")
    return _create_post(tweet, text, user.get("screen_name"), author_id)


def extract_archived_note(note: JsonObject) -> ExtractedPost:
    """Extract a long post from an archive's `note-tweet.js`. The id is the note's, which has no web page."""
    note_id = get_post_id({"id": note.get("noteTweetId")})
    text = validate_text(get_nested_value(note, "core", "text"))
    return ExtractedPost(
        note_id, text, note, create_metadata(PLATFORM, None, None, note.get("createdAt"), None)
    )


def extract_v2_posts(posts: Any, includes: Any) -> Iterator[ExtractedPost]:
    """Yield `posts`, which is a list or one post, with the expansions in `includes`."""
    return map(_V2Page(includes).extract_post, posts if isinstance(posts, list) else [posts])


class _V2Page:
    """Resolves the references from v2 posts to `includes`, reading each included object only once.

    twarc's flattened posts have the same objects inline.
    """

    def __init__(self, includes: Any) -> None:
        self._includes = includes
        self._users_by_id = _index_objects(get_list(includes, "users"), "id")
        self._original_texts_by_id: dict[str, str] = {}

    def extract_post(self, post: Any) -> ExtractedPost:
        text = self._resolve_repost_text(post)
        author_id = post.get("author_id") or get_nested_value(post, "author", "id")
        user = post.get("author") or self._users_by_id.get(str(author_id))
        return _create_post(post, text, get_nested_value(user, "username") or post.get("username"), author_id)

    @cached_property
    def _posts_by_id(self) -> dict[str, Any]:
        return _index_objects(get_list(self._includes, "tweets") or get_list(self._includes, "posts"), "id")

    @cached_property
    def _alt_texts_by_key(self) -> dict[str, str]:
        media_by_key = _index_objects(get_list(self._includes, "media"), "media_key")
        return {key: _get_alt_text(media) for key, media in media_by_key.items()}

    @cached_property
    def _poll_texts_by_id(self) -> dict[str, str]:
        polls_by_id = _index_objects(get_list(self._includes, "polls"), "id")
        return {poll_id: _get_poll_text(poll) for poll_id, poll in polls_by_id.items()}

    def _resolve_repost_text(self, post: Any) -> str:
        """Return the text of `post`. A repost gets the original's, from `includes` or from its reference."""
        for reference in get_list(post, "referenced_tweets") or get_list(post, "referenced_posts"):
            if get_nested_value(reference, "type") in ("retweeted", "reposted"):
                original_id = str(reference.get("id"))
                if original_id not in self._posts_by_id:
                    return self._build_text_with_attachments(reference if reference.get("text") else post)
                if original_id not in self._original_texts_by_id:
                    self._original_texts_by_id[original_id] = self._build_text_with_attachments(
                        self._posts_by_id[original_id]
                    )
                return self._original_texts_by_id[original_id]
        return self._build_text_with_attachments(post)

    def _build_text_with_attachments(self, post: Any) -> str:
        own_text = _get_body_text(post)
        parts = []
        if article := post.get("article"):
            body = get_nested_value(article, "plain_text") or get_nested_value(article, "preview_text")
            parts += [get_nested_value(article, "title"), body]
        for source in (post, post.get("note_tweet") or post.get("note_post")):
            if source and (entities := get_object(source, "entities")):
                parts += get_nested_values(get_list(entities, "urls"), "title")
        if attachments := post.get("attachments"):
            parts += [
                *map(self._alt_texts_by_key.get, _get_distinct_keys(attachments, "media_keys")),
                *map(_get_alt_text, get_list(attachments, "media")),
                *map(self._poll_texts_by_id.get, _get_distinct_keys(attachments, "poll_ids")),
                _get_poll_text(get_nested_value(attachments, "poll")),
            ]
        return append_parts(own_text, parts)


def _index_objects(json_objects: list[Any], key: str) -> dict[str, Any]:
    return {str(get_nested_value(json_object, key)): json_object for json_object in json_objects}


def _get_distinct_keys(attachments: Any, list_key: str) -> dict[str, None]:
    return dict.fromkeys(map(str, get_list(attachments, list_key)))


def _get_alt_text(media: Any) -> str:
    alt_text = get_nested_value(media, "alt_text")
    return alt_text.strip() if isinstance(alt_text, str) else ""


def _get_poll_text(poll: Any) -> str:
    return join_poll_options(get_nested_values(get_list(poll, "options"), "label"))


def _get_body_text(tweet: Any) -> str:
    """Return the first non-empty text at `_TEXT_PATHS`, or else the first non-null one."""
    full_text = None
    for key, nested_key in _TEXT_PATHS if isinstance(tweet, dict) else ():
        if key in tweet:
            text = get_nested_value(tweet[key], nested_key) if nested_key else tweet[key]
            if text or full_text is None:
                full_text = text
            if text:
                break
    return decode_html_entities(validate_text(full_text))


def _build_v1_text_with_attachments(tweet: Any) -> str:
    own_text = _get_body_text(tweet)
    parts = []
    for source in (tweet.get("extended_tweet"), tweet):
        if not isinstance(source, dict):
            continue
        entities = get_object(source, "entities")
        if urls := get_list(entities, "urls"):
            parts += get_nested_values(urls, "unwound", "title")
        if "extended_entities" in source or "media" in entities:
            media = get_list(source, "extended_entities", "media") or get_list(entities, "media")
            parts += get_nested_values(media, "ext_alt_text")
            parts += get_nested_values(media, "description")  # The enterprise APIs' key for alt text.
        if "polls" in entities:
            poll_options = get_list(entities, "polls", "0", "options")
            parts.append(join_poll_options(get_nested_values(poll_options, "text")))
    return append_parts(own_text, parts)


def _create_post(tweet: JsonObject, text: str, handle: Any, author_id: Any) -> ExtractedPost:
    """Create the post for `tweet`, which may be a table's row with flat columns."""
    post_id = get_post_id(tweet)
    handle = handle or tweet.get("author.username") or tweet.get("author")
    url = f"https://x.com/i/status/{post_id}" if post_id.isdecimal() else None
    metadata = create_metadata(PLATFORM, handle, author_id, tweet.get("created_at"), url)
    return ExtractedPost(post_id, text, tweet, metadata)
