import json

import pytest

from lexgan.feeds.messages import Decoder
from lexgan.feeds.metadata import MAX_NAME_LENGTH, MAX_URL_LENGTH, METADATA_KEYS
from lexgan.feeds.post import Post

TIME = "2027-01-05T10:00:00Z"


@pytest.fixture(params=[[], ["absent"]], ids=["fast path", "general path"])
def decode_post(request):
    decoder = Decoder(copy_fields=request.param)
    return lambda **fields: decoder.decode(json.dumps({"id": "1", "text": "a", **fields}).encode())[0]


def test_plain_message_keeps_its_own_metadata(decode_post):
    metadata = {
        "platform": "forum",
        "author": "one",
        "author_id": "8",
        "created_at": TIME,
        "url": "http://a.test",
    }
    assert decode_post(**metadata) == Post("1", "a", **metadata)


def test_author_defaults_to_author_id(decode_post):
    assert decode_post(author_id=0) == Post("1", "a", author="0", author_id="0")


@pytest.mark.parametrize(
    "value",
    [{"name": "one"}, ["one"], 1.5, True, "", "a" * (MAX_NAME_LENGTH + 1)],
    ids=lambda value: str(value)[:9],
)
def test_value_of_another_type_or_length_is_dropped(decode_post, value):
    assert decode_post(**dict.fromkeys(METADATA_KEYS, value)) == Post("1", "a")


@pytest.mark.parametrize(
    "url",
    ["javascript:alert(1)", "//a.test", " https://a.test", "https://a.test\n", "https://", "httpſ://a.test"],
)
def test_url_that_is_not_http_is_dropped(decode_post, url):
    assert decode_post(url=url).url is None


def test_oversized_url_is_dropped(decode_post):
    assert decode_post(url="https://a.test/" + "a" * MAX_URL_LENGTH).url is None


@pytest.mark.parametrize(
    ("created_at", "expected"),
    [
        ("2027-01-05T11:00:00.123456789+01:00", "2027-01-05T11:00:00.123456789+01:00"),
        ("2027-01-05 10:00:00", TIME),
        ("2027-01-05T11:00+0100", TIME),
        ("Tue Jan 05 10:00:00 +0000 2027", TIME),
        ("2027-13-05T10:00:00Z", None),
        ("0001-01-01 00:00:00+01:00", None),
        ("yesterday", None),
    ],
)
def test_created_at_is_rfc_3339_or_none(decode_post, created_at, expected):
    assert decode_post(created_at=created_at).created_at == expected


def test_metadata_beside_custom_text_path_takes_precedence():
    message = {"id": "1", "platform": "forum", "author": "queue", "post": {"body": "a", "author": "one"}}
    posts = Decoder(text_path="post.body").decode(json.dumps(message).encode())
    assert posts == [Post("1", "a", platform="forum", author="one")]
