import json
from types import SimpleNamespace

import pytest
from hypothesis import given, strategies
from structlog.testing import capture_logs

from lexgan.feeds.post import Deletion, Source
from lexgan_workers.formats.delete_notice import DeleteNotice, decode_delete_notices, encode_delete_notice


def test_delete_notice_has_the_documented_format():
    notice = encode_delete_notice(Deletion("7"), Source("posts", 1, 2))

    assert notice.key == b"7"
    assert notice.value == b'{"schema":1,"id":"7","source":{"topic":"posts","partition":1,"offset":2}}'


def decode_notice(key, value):
    record = SimpleNamespace(key=key, value=value, timestamp=5000, partition=1, offset=2)
    return decode_delete_notices([record], log_unreadable=True)


def test_an_accounts_notice_has_no_post_id_in_its_key_or_its_id():
    notice = encode_delete_notice(Deletion("7", "x", "account"))

    assert notice.key == b"lexgan:account:x:7"
    assert json.loads(notice.value) == {
        "schema": 1,
        "id": "lexgan:account:x:7",
        "source": None,
        "platform": "x",
        "scope": "account",
        "author_id": "7",
    }


@given(
    strategies.text(min_size=1),
    strategies.sampled_from([None, "x"]),
    strategies.sampled_from(["post", "account"]),
)
def test_every_deletion_round_trips(deleted_id, platform, scope):
    message = encode_delete_notice(Deletion(deleted_id, platform, scope))

    assert decode_notice(message.key, message.value) == [DeleteNotice(deleted_id, platform, scope, 5)]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        (b"other", b'{"id": 17}'),
        (None, b'{"id": 17.0, "platform": 3, "scope": "global"}'),
        (b"17", b"not JSON"),
        (b"17", b'{"id": null}'),
        (b'"17"', None),
        (b'{"id": 17}', None),
        (None, b"17\n"),
        (None, b' "17"'),
        (None, b'\xef\xbb\xbf"17"'),
    ],
)
def test_the_deleted_id_is_the_json_id_else_the_key_else_the_value(key, value):
    assert decode_notice(key, value) == [DeleteNotice("17", None, "post", 5)]


@pytest.mark.parametrize(
    "value",
    [
        None,
        b"",
        b"null",
        b'""',
        b"[17]",
        b'{"post": 17}',
        b'{"id": true}',
        b'{"id": 1e30}',
        b"\0\0\x11",
        b"\xff",
        pytest.param(b'{"x":' + b"[" * 100_000, id="nested"),
    ],
)
def test_a_notice_without_an_id_is_logged(value):
    with capture_logs() as log_events:
        assert decode_notice(None, value) == []

    assert [(event["event"], event["offset"]) for event in log_events] == [("delete_notice_unreadable", 2)]
