"""Debezium's change events, which hold a table's row `before` and `after` the operation `op`."""

from lexgan.feeds.json_parsing import JsonObject, RejectedError, normalize_id, validate_text
from lexgan.feeds.metadata import extract_plain_metadata
from lexgan.feeds.paths import get_path_value, get_raw_id, has_path
from lexgan.feeds.platforms.extracted_post import ExtractedPost, Extraction
from lexgan.feeds.post import Deletion

# Marks a deleted row that the `ExtractNewRecordState` transformation has taken out of its envelope.
DELETED_KEY = "__deleted"


_ROWLESS_OPERATIONS = ("t", "m")  # A table's truncation, and a logical decoding message.

_OPERATIONS = ("c", "r", "u", "d", *_ROWLESS_OPERATIONS)
# Replaces a large PostgreSQL value that an update did not change.
_UNAVAILABLE_VALUE = "__debezium_unavailable_value"
_ROW_PREFIXES = ("after.", "payload.after.")


def is_new_row_path(path: str | None) -> bool:
    """Return whether `path` leads into the new row of a change event, with or without its schema wrapper."""
    return path is not None and path.startswith(_ROW_PREFIXES)


def get_change_event(message: JsonObject) -> JsonObject | None:
    """Return the change event in `message` without its schema wrapper, or None if it has none."""
    event = message.get("payload", message)
    return event if isinstance(event, dict) and event.get("op") in _OPERATIONS else None


def extract_change_event(event: JsonObject, id_path: str | None, text_path: str) -> Extraction:
    """Return the new row of `event` as a post, or the deletion of its old row.

    Raises:
        RejectedError: The row has no column at `id_path` or `text_path`, or an invalid value there.
    """
    if event["op"] in _ROWLESS_OPERATIONS:
        return ()
    is_deletion = event["op"] == "d"
    row = event.get("before" if is_deletion else "after")
    if not isinstance(row, dict):
        raise RejectedError("the change event has no row that is a JSON object")
    id_column = _get_column_path(id_path) if id_path else None
    if id_column and not has_path(row, id_column):
        raise RejectedError(f"the record has no id at {id_path}: check `id_path`")
    raw_id = get_raw_id(row, id_column)
    metadata = extract_plain_metadata(row)
    if is_deletion:
        return Deletion(normalize_id(raw_id), metadata.platform)
    text_column = _get_column_path(text_path)
    if not has_path(row, text_column):
        raise RejectedError(f"the record has no text at {text_path}")
    raw_text = get_path_value(row, text_column)
    if raw_text in (None, _UNAVAILABLE_VALUE):
        return ()
    post_id = "" if raw_id in (None, "") else normalize_id(raw_id)
    return [ExtractedPost(post_id, validate_text(raw_text), event, metadata)]


def is_tombstone(message: object) -> bool:
    """Return whether `message` is the null value that follows a delete event, with or without a wrapper."""
    return message is None or message == {"schema": None, "payload": None}


def is_deleted_row(row: JsonObject) -> bool:
    return row.get(DELETED_KEY) in ("true", True)


def _get_column_path(path: str) -> str:
    """Return the part of `path` that is inside the row."""
    return path.partition("after.")[2] if is_new_row_path(path) else path
