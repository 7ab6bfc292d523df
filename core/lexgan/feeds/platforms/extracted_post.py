"""The result of reading a platform's message."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from lexgan.feeds.json_parsing import JsonObject, get_nested_value, normalize_id
from lexgan.feeds.metadata import Metadata
from lexgan.feeds.post import Deletion


class ExtractedPost(Struct, frozen=True, gc=False):
    """A post in a message. `id` may be empty. `json_object` is its own object inside any page or envelope."""

    id: str
    text: str
    json_object: JsonObject
    metadata: Metadata


# A page's posts are extracted lazily, so that decoding can stop at a limit. A notice has no posts.
type Extraction = Iterable[ExtractedPost] | Deletion


def get_post_id(post: Any) -> str:
    """Return the id of `post`, or an empty string if it has none."""
    raw_id = get_nested_value(post, "id_str") or get_nested_value(post, "id")
    return "" if raw_id is None or raw_id == "" else normalize_id(raw_id)
