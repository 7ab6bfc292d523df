"""Lookup of a message's values by path: keys and list indices joined by dots."""

from typing import Any

from lexgan.feeds.json_parsing import JsonObject, get_nested_value

# The most specific key comes first: in a comment, `post_id` identifies the parent post.
ID_KEYS = ("id", "comment_id", "message_id", "tweet_id", "status_id", "post_id")


def get_raw_id(message: JsonObject, id_path: str | None) -> Any:
    """Return the value at `id_path`. By default it is `id_str`, or the first of `ID_KEYS` that is present."""
    if id_path:
        return get_path_value(message, id_path)
    for key in ID_KEYS:
        if key in message:
            return message.get("id_str") or message[key]
    return message.get("id_str")


def has_path(message: JsonObject, path: str) -> bool:
    """Return whether `path` is present in `message`, even with a null value."""
    *parent_keys, last_key = path.split(".")
    parent = get_nested_value(message, *parent_keys)
    return path in message or (isinstance(parent, dict) and last_key in parent)


def get_path_parent(message: JsonObject, path: str) -> JsonObject:
    """Return the object that has the last key of `path`, or `message` if there is none."""
    parent = get_nested_value(message, *path.split(".")[:-1])
    return parent if isinstance(parent, dict) else message


def get_path_value(message: JsonObject, path: str) -> Any:
    """Return the value at `path`, or None. A key may itself contain dots, as in a flattened export."""
    return message[path] if path in message else get_nested_value(message, *path.split("."))
