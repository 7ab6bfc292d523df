"""The `Post` and `Deletion` types, which every feed and file format is decoded into."""

from typing import Any, Literal

from msgspec import Struct


class Source(Struct, frozen=True, gc=False):
    """The position of the Kafka record that contained a post."""

    topic: str
    partition: int
    offset: int


class Post(Struct, frozen=True, gc=False):
    """One post. The attributes after `source` are None if the message doesn't give them.

    Attributes:
        text: All the text that a reader sees.
        fields: The input fields to copy into the verdict.
        platform: `x`, `bluesky`, `mastodon` or `reddit`, or a plain message's own value.
        author: The author's handle, or else `author_id`.
        author_id: The account's permanent id, which an account's deletion refers to.
        created_at: The post's time, in RFC 3339 format.
        url: The post's web page.
    """

    id: str
    text: str
    fields: dict[str, Any] | None = None
    source: Source | None = None
    platform: str | None = None
    author: str | None = None
    author_id: str | None = None
    created_at: str | None = None
    url: str | None = None


class Deletion(Struct, frozen=True, gc=False):
    """A notice that the post `id` was deleted, or with scope `account`, every post with that `author_id`.

    If `platform` is None, the notice applies to all platforms.
    """

    id: str
    platform: str | None = None
    scope: Literal["post", "account"] = "post"
