"""X's envelopes: v2 pages, archive elements, Activity API events, compliance events and stream notices."""

from typing import Any

from lexgan.feeds.json_parsing import JsonObject, get_list, get_nested_value, has_any_key, normalize_id
from lexgan.feeds.platforms.extracted_post import Extraction, get_post_id
from lexgan.feeds.platforms.x_posts import (
    PLATFORM,
    V1_KEYS,
    extract_archived_note,
    extract_v1_post,
    extract_v2_posts,
)
from lexgan.feeds.post import Deletion

# X's developer policy requires the removal of content that is deleted, withheld, protected or suspended.
_POST_REMOVAL_EVENTS = ("delete", "drop", "withheld", "status_withheld")
_ACCOUNT_REMOVAL_EVENTS = ("user_delete", "user_protect", "user_suspend", "user_withheld")
_IGNORED_EVENTS = (
    "undrop",
    "scrub_geo",
    "user_undelete",
    "user_unprotect",
    "user_unsuspend",
    "user_profile_modification",
)
_COMPLIANCE_EVENTS = frozenset(
    (*_POST_REMOVAL_EVENTS, *_ACCOUNT_REMOVAL_EVENTS, *_IGNORED_EVENTS, "tweet_edit")
)
_BATCH_RESULT_KEYS = frozenset(("id", "action", "created_at", "redacted_at", "reason"))
_NOTICE_KEYS = ("limit", "warning", "disconnect", "errors")
_PAGE_KEYS = ("data", "includes", "meta", "matching_rules", "statuses", "search_metadata", "__twarc")


def extract_x_envelope(message: JsonObject) -> Extraction | None:
    """Return the posts or the deletion in `message`, or None if it is none of X's envelopes."""
    data = message.get("data")
    if isinstance(data, dict) and _is_activity_event(data):
        return _extract_activity_event(data)
    if (extraction := _extract_compliance_event(data or message)) is not None:
        return extraction
    if data and isinstance(data, dict | list):
        return extract_v2_posts(data, message.get("includes"))
    if isinstance(tweet := message.get("tweet"), dict) and has_any_key(tweet, V1_KEYS):
        return _create_deletion(tweet) if tweet.get("deleted_at") else [extract_v1_post(tweet)]
    if isinstance(note := message.get("noteTweet"), dict):
        return [extract_archived_note(note)]
    if _is_batch_result(message):
        is_removal = message["action"] == "delete" and message["reason"] != "scrub_geo"
        return _create_deletion(message) if is_removal else ()
    return () if _is_notice_or_empty_page(message) else None


def _is_activity_event(data: JsonObject) -> bool:
    if "event_type" not in data or "payload" not in data:
        return False
    return str(data["event_type"]).startswith("post.") or has_any_key(data, ("event_uuid", "filter"))


def _extract_activity_event(event: JsonObject) -> Extraction:
    """Extract `post.delete`, `post.create` or `post.*.create`. Others, even direct messages, are skipped."""
    event_type = str(event["event_type"])
    if event_type == "post.delete":
        return _create_deletion(event["payload"])
    if event_type.startswith("post.") and event_type.endswith(".create"):
        return extract_v2_posts(event["payload"], event.get("includes"))
    return ()


def _extract_compliance_event(envelope: Any) -> Extraction | None:
    """Extract a v1.1 or v2 compliance event, whose name is a key of `envelope`."""
    if not isinstance(envelope, dict) or has_any_key(envelope, ("id", "text")):
        return None
    for name, event in envelope.items():
        if name not in _COMPLIANCE_EVENTS or not isinstance(event, dict):
            continue
        if name == "tweet_edit":
            # The ids are in order, and each earlier version was removed by the edit that replaced it.
            version_ids = get_list(event, "edit_tweet_ids")
            replaced_id = version_ids[-2] if len(version_ids) > 1 else event.get("initial_tweet_id")
            return Deletion(normalize_id(replaced_id), PLATFORM)
        if name in _ACCOUNT_REMOVAL_EVENTS:
            return Deletion(normalize_id(get_post_id(event.get("user") or event)), PLATFORM, "account")
        if name in _IGNORED_EVENTS or has_any_key(event, ("favorite", "direct_message")):
            return ()
        if post := event.get("tweet") or event.get("post") or event.get("status"):
            return _create_deletion(post)
        if name == "status_withheld":
            return _create_deletion(event)
    return None


def _create_deletion(post: Any) -> Deletion:
    return Deletion(normalize_id(get_post_id(post)), PLATFORM)


def _is_batch_result(message: JsonObject) -> bool:
    """Return whether `message` is a line of a batch compliance job's results."""
    has_known_action = message.get("action") in ("delete", "rehydrate", "scrub_geo")
    return has_known_action and {"id", "reason"} <= message.keys() <= _BATCH_RESULT_KEYS


def _is_notice_or_empty_page(message: JsonObject) -> bool:
    """Return False if `message` has any unknown key: it may hold a post, which must not be skipped."""
    non_null_fields = {key: value for key, value in message.items() if value is not None}
    known_keys = _NOTICE_KEYS + _PAGE_KEYS
    if not all(
        key in known_keys and isinstance(value, dict | list) for key, value in non_null_fields.items()
    ):
        return False
    if has_any_key(message, (*_NOTICE_KEYS, "data", "statuses")):
        return True
    return bool(get_nested_value(message, "meta", "result_count") == 0)
