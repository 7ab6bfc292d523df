"""Splitting of server-sent events, as `curl` saves them from Mastodon's streaming API, into records."""

import re
from collections.abc import Iterable, Iterator

from lexgan.feeds.json_parsing import MAX_MESSAGE_BYTES, TOO_LARGE_REASON, RejectedError
from lexgan.feeds.records import NumberedLine, Record, encode_row, restore_bytes

# The comment with which Mastodon opens a stream. Alone, it could also be a post.
OPENING_COMMENT = ":)\n"
# A named event with a JSON object as its data, or a heartbeat after the opening comment.
_DEFINITE_EVENT_PATTERN = re.compile(r'^event: ?[\w.]+\ndata: ?\{\s*"\w|^:\)\n:thump$', re.MULTILINE)
# Lines that posts may contain too: an event with an id or with no name, a heartbeat, or a stream's start.
_POSSIBLE_EVENT_PATTERN = re.compile(
    r'^event: ?[\w.]+\ndata: ?(?:\{|\w+$)|^data: ?\{\s*"|^:thump$|\A:\)\nevent: ?[\w.]+$', re.MULTILINE
)
_FIELD_PREFIXES = (":", "event:", "data:", "id:", "retry:")


def is_event_stream(first_text: str) -> bool:
    """Return whether `first_text` has a definite event, or a possible one among mostly event fields."""
    if _DEFINITE_EVENT_PATTERN.search(first_text):
        return True
    lines = [line for line in first_text.split("\n") if line.strip()]
    field_count = sum(line.startswith(_FIELD_PREFIXES) for line in lines)
    return 2 * field_count > len(lines) and bool(_POSSIBLE_EVENT_PATTERN.search(first_text))


def read_event_records(lines: Iterable[NumberedLine]) -> Iterator[Record]:
    """Yield one record for each event. Skip comments, and reject a line that is no event field."""
    event_name = ""
    for line_number, line in lines:
        field_name, _, value = line.removesuffix("\n").partition(":")
        value = value.removeprefix(" ")
        if len(line) > MAX_MESSAGE_BYTES + 1:
            yield line_number, RejectedError(TOO_LARGE_REASON)
        elif not line.strip():
            event_name = ""
        elif field_name == "event":
            event_name = value.strip()
        elif field_name == "data" and not line.endswith(("\n", "}")):
            # A truncated id is still a valid id, so it would delete another post.
            yield line_number, RejectedError("the file ends before its event does: it may be truncated")
        elif field_name == "data" and event_name in ("", "message"):
            yield line_number, restore_bytes(value)
        elif field_name == "data":
            # This is the form in which Mastodon sends the same event over a WebSocket.
            yield line_number, encode_row({"stream": [], "event": event_name, "payload": value})
        elif field_name not in ("", "id", "retry"):
            yield line_number, RejectedError("the line is not part of a server-sent event")
