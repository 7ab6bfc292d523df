import json

import pytest

from lexgan.feeds.messages import Decoder, RejectedError
from lexgan.feeds.post import Deletion, Post

ROW = {"key": 61, "body": "wow", "author": "one"}


@pytest.fixture(params=["after", "payload.after"])
def decoder(request):
    return Decoder(f"{request.param}.key", f"{request.param}.body")


@pytest.mark.parametrize("has_wrapper", [False, True])
@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"op": "c", "before": None, "after": ROW}, [Post("61", "wow", author="one")]),
        ({"op": "u", "before": ROW | {"body": "old"}, "after": ROW}, [Post("61", "wow", author="one")]),
        ({"op": "d", "before": {"key": 61}, "after": None}, Deletion("61")),
        ({"op": "d", "before": ROW | {"platform": "forum"}}, Deletion("61", "forum")),
        ({"op": "u", "after": ROW | {"body": None}}, []),
        ({"op": "u", "after": ROW | {"body": "__debezium_unavailable_value"}}, []),
        ({"op": "t"}, []),
    ],
)
def test_change_event_decodes_with_and_without_wrapper(decoder, event, expected, has_wrapper):
    message = {"schema": {}, "payload": event} if has_wrapper else event
    assert decoder.decode(json.dumps(message).encode()) == expected


@pytest.mark.parametrize("raw", [None, b"", b"null", b'{"schema": null, "payload": null}'])
def test_tombstone_is_skipped_only_for_change_events(decoder, raw):
    assert decoder.decode(raw) == []
    with pytest.raises(RejectedError):
        Decoder().decode(raw)


@pytest.mark.parametrize(
    ("event", "expected_reason"),
    [
        ({"op": "d", "before": None}, "no row"),
        ({"op": "d", "before": {"id": 61}}, r"no id at .*after\.key"),
        ({"op": "c", "after": {"key": 61, "text": "wow"}}, r"no text at .*after\.body"),
    ],
)
def test_change_event_without_configured_column_is_rejected(decoder, event, expected_reason):
    with pytest.raises(RejectedError, match=expected_reason):
        decoder.decode(json.dumps(event).encode())


@pytest.mark.parametrize("text", ["wow", None])
def test_flattened_row_with_deleted_marker_is_a_deletion(text):
    row = {"id": 61, "text": text, "__deleted": "true"}
    assert Decoder().decode(json.dumps(row).encode()) == Deletion("61")
    assert Decoder("payload.id", "payload.text").decode(json.dumps({"payload": row}).encode()) == Deletion(
        "61"
    )
