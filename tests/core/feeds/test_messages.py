import contextlib
import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lexgan.feeds.json_parsing import MAX_MESSAGE_BYTES, MAX_NESTING_DEPTH
from lexgan.feeds.messages import Decoder, Deletion, RejectedError
from lexgan.feeds.post import Post, Source

CASES = [json.loads(line) for line in (Path(__file__).parent / "cases.jsonl").read_bytes().splitlines()]
DECODERS = [Decoder(), Decoder(copy_fields=["user", "data.0.id"]), Decoder("data.id", "data.text")]
MASTODON_STATUS = {"id": "7", "account": {"acct": "a"}, "content": "<p>The dam burst</p>"}
VALID_MESSAGES = [case["message"] for case in CASES if case["expected"] != "rejected"] + [
    json.dumps({"stream": ["public"], "event": "update", "payload": json.dumps(MASTODON_STATUS)}),
    json.dumps({"statuses": [MASTODON_STATUS, {"id_str": "1", "text": "a"}]}),
]
MAX_DEPTH_ARRAY = b"[" * MAX_NESTING_DEPTH + b"]" * MAX_NESTING_DEPTH
ARBITRARY_TEXT = st.text(st.characters() | st.sampled_from('\ud83d\udc00&#;<>"\\'))
ARBITRARY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | ARBITRARY_TEXT,
    lambda children: (
        st.lists(children, max_size=2) | st.dictionaries(st.sampled_from(["id", "text", "data"]), children)
    ),
    max_leaves=4,
)


def decode_message(message, source=None, **decoder_options):
    return Decoder(**decoder_options).decode(json.dumps(message).encode(), source)


def assert_decodes_or_is_rejected(raw):
    """Assert that every decoder either raises `RejectedError` or returns a valid, serialisable result."""
    for decoder in DECODERS:
        with contextlib.suppress(RejectedError):
            decoded = decoder.decode(raw)
            msgspec.json.encode(decoded)
            if not isinstance(decoded, Deletion):
                assert all(type(post.id) is str and post.id and post.text.strip() for post in decoded)


def walk_json(value):
    """Yield the container and the key or index of every value nested in `value`."""
    if isinstance(value, dict | list):
        keys = value.keys() if isinstance(value, dict) else range(len(value))
        for key in keys:
            yield value, key
            yield from walk_json(value[key])


@pytest.mark.parametrize(
    "decoder", [Decoder(), Decoder(copy_fields=["absent"])], ids=["default", "copy_fields"]
)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_feed_case_decodes_to_expected_result(case, decoder):
    raw = case["message"].encode()
    expected = case["expected"]
    if expected == "rejected":
        with pytest.raises(RejectedError):
            decoder.decode(raw)
    elif expected == "skipped":
        decoded = decoder.decode(raw)
        assert decoded == [] or isinstance(decoded, Deletion)
    else:
        expected_posts = expected if isinstance(expected, list) else [expected]
        for post, expected_post in zip(decoder.decode(raw), expected_posts, strict=True):
            assert post.id == expected_post["id"]
            assert post.text == expected_post.get("text", post.text)
            assert expected_post.get("contains", "") in post.text
            assert post.text.split() == expected_post.get("words", post.text.split())


@pytest.mark.parametrize(
    "message",
    [
        {"stream": ["public"], "event": "status.update", "payload": json.dumps(MASTODON_STATUS)},
        {
            "did": "d",
            "kind": "commit",
            "commit": {
                "operation": "update",
                "collection": "app.bsky.feed.post",
                "rkey": "k",
                "record": {"text": "The dam burst"},
            },
        },
    ],
)
def test_edit_decodes_to_post(message):
    assert [post.text for post in decode_message(message)] == ["The dam burst"]


@pytest.mark.parametrize(
    ("message", "expected_text"),
    [
        ({"id": "1", "text": "a &amp; b"}, "a &amp; b"),
        ({"id": "1", "text": "a &amp; b", "data": {"id": "2", "text": "other"}}, "a &amp; b"),
        ({"id_str": "1", "text": "&amp;lt; x.org/?a&copy=1"}, "&lt; x.org/?a&copy=1"),
        ({"id": "1", "text": "a &amp; b", "edit_history_tweet_ids": ["1"]}, "a & b"),
        ({"data": {"id": "1", "text": "a &gt; b"}}, "a > b"),
        (MASTODON_STATUS | {"content": '<p>&lt;b&gt; <a title="x>y">z</a></p>'}, "<b> z"),
    ],
)
def test_html_entities_are_decoded_once_and_only_for_platforms_that_escape(message, expected_text):
    assert decode_message(message)[0].text == expected_text


@pytest.mark.parametrize(("raw_id", "expected_id"), [(b"0", "0"), (b"17.0", "17"), (b"9" * 30, "9" * 30)])
def test_numeric_id_keeps_every_digit(raw_id, expected_id):
    assert Decoder().decode(b'{"id": %s, "text": "a"}' % raw_id) == [Post(expected_id, "a")]


@pytest.mark.parametrize(
    ("raw", "expected_reason"),
    [
        (None, "no value"),
        (b"", "empty"),
        (b'{"id": "1", "text": "secret \xff"}', "UTF-8"),
        (b'{"id": "1", "text": "secret \xed\xa0\xbd"}', "UTF-8"),
        (b'{"id": "1", "text": "secret', "not valid JSON"),
        (b'"secret"', "not a JSON object"),
        (b'{"id": 1.2345678901234568e18, "text": "secret"}', "loses digits"),
        (b'{"id": true, "text": "secret"}', "neither"),
        (b'{"id": %s, "text": "secret"}' % (b"9" * 5000), "too large"),
        (b'{"id": "1", "text": ["secret"]}', "not a string"),
        (b'{"id": "1", "text": "%s"}' % (b"secret" * (MAX_MESSAGE_BYTES // 6)), "larger than"),
        (b'{"id": "1", "text": "secret", "x": %s}' % MAX_DEPTH_ARRAY, "nested"),
        (b"[" * 500_000, "nested"),
        (b"\0\0\0\0\7\x0csecret", "Avro or Protobuf"),
        (b"\0", "Avro or Protobuf"),
    ],
    ids=lambda parameter: parameter if isinstance(parameter, str) else "",
)
def test_rejection_reason_names_cause_and_omits_post_text(raw, expected_reason):
    with pytest.raises(RejectedError, match=expected_reason) as error_info:
        Decoder().decode(raw)
    assert "secret" not in error_info.value.reason


def test_brackets_in_strings_and_sibling_arrays_do_not_count_as_nesting():
    text = '\\"[{' * 25_000
    assert decode_message({"id": "1", "text": text, "x": [[]] * 1000}) == [Post("1", text)]


@pytest.mark.parametrize("fragment", ["<", '<a "', "<a ", "&", "&#1", '"', "["])
def test_unterminated_markup_is_kept_as_text(fragment):
    content = fragment * 150_000
    assert decode_message(MASTODON_STATUS | {"content": content})[0].text == content.strip()


def test_byte_order_mark_nan_and_lone_surrogates_are_accepted():
    raw = b'\xef\xbb\xbf{"id": "1", "text": "\\ude00 \\ud83d\\ude00 \\\\ud83d", "n": NaN, "by": "\\ud83d"}'
    expected_post = Post("1", "\ufffd 😀 \\ud83d", {"by": "\ufffd"})
    assert Decoder(copy_fields=["by", "n"]).decode(raw) == [expected_post]


@pytest.mark.parametrize("prefix", [b"\0\0\0\xff\n", b"\1" + b'"' * 16], ids=["schema id", "schema GUID"])
def test_json_behind_schema_registry_prefix_is_decoded(prefix):
    assert Decoder().decode(prefix + b'{"id": "1", "text": "a"}') == [Post("1", "a")]


def test_generated_id_depends_on_text_and_position():
    def get_generated_id(text, source):
        return decode_message({"text": text}, source)[0].id

    source = Source("posts", 0, 7)
    next_source = Source("posts", 0, 8)
    assert get_generated_id("a", source) == get_generated_id("a", source)
    inputs = [("a", source), ("a", next_source), ("b", source), ("a", None), ("b", None)]
    assert len({get_generated_id(text, position) for text, position in inputs}) == len(inputs)


def test_custom_paths_select_id_text_and_fields():
    message = {"text": "ignored", "key": 5, "parts": [{"body": "a &amp; b"}], "by": {"name": "n"}, "a.b": 0}
    source = Source("posts", 1, 2)
    posts = decode_message(
        message, source, id_path="key", text_path="parts.0.body", copy_fields=["by.name", "a.b", "c"]
    )
    assert posts == [Post("5", "a &amp; b", {"by.name": "n", "a.b": 0}, source)]


@pytest.mark.parametrize(
    "notice_fields",
    [
        {"errors": []},
        {"limit": {"track": 1}},
        {"data": []},
        {"statuses": []},
        {"meta": {"result_count": 0}},
        {"event": "created", "stream": "c"},
        {"event": "notification", "stream": ["c"]},
        {"did": "d", "kind": "comment"},
        {"did": "d", "kind": "commit"},
    ],
    ids=str,
)
def test_unknown_schema_with_notice_fields_is_rejected_not_skipped(notice_fields):
    with pytest.raises(RejectedError, match=r"no known shape.*`text_path`"):
        decode_message({"id": "1", "body": "real"} | notice_fields)


@pytest.mark.parametrize(
    "message",
    [
        {"data": [], "meta": {"next_token": "a"}},
        {"meta": {"result_count": 0}},
        {"statuses": [], "search_metadata": {}},
        {"stream": ["user"], "event": "notification", "payload": "{}"},
        {"did": "d", "kind": "identity", "identity": {}},
    ],
    ids=str,
)
def test_empty_page_or_notice_decodes_to_no_posts(message):
    assert decode_message(message) == []


@pytest.mark.parametrize(
    "message", [{"full_text": "a"}, {"id_str": "", "text": "a"}, {"account": {}, "content": "a"}]
)
def test_platform_post_without_id_gets_same_id_as_plain_post(message):
    assert decode_message(message)[0].id == decode_message({"text": "a"})[0].id


def test_missing_id_path_is_rejected_unless_message_has_only_text():
    with pytest.raises(RejectedError, match=r"no id at post\.kee.*`id_path`"):
        decode_message({"post": {"key": 1}, "text": "a"}, id_path="post.kee")
    for message in ({"post": {"key": None}, "text": "a"}, {"text": "a"}):
        assert decode_message(message, id_path="post.key") == decode_message({"text": "a"})


def test_missing_text_path_is_rejected():
    with pytest.raises(RejectedError, match="no text at body"):
        decode_message({"id": "1", "text": "a"}, text_path="body")


def test_fields_are_copied_per_post_of_page():
    page = {
        "data": [{"id": number, "text": "a", "author_id": number} for number in (1, 2)],
        "meta": {"next": "x"},
    }
    fields = [post.fields for post in decode_message(page, copy_fields=["author_id", "meta.next"])]
    assert fields == [{"author_id": 1, "meta.next": "x"}, {"author_id": 2, "meta.next": "x"}]


@given(st.binary())
def test_arbitrary_bytes_raise_only_rejected_error(raw):
    assert_decodes_or_is_rejected(raw)


@settings(max_examples=500)
@given(st.sampled_from(VALID_MESSAGES), st.integers(0, 300), st.integers(0, 5), st.binary(max_size=4))
def test_corrupted_message_raises_only_rejected_error(message, start_index, length, replacement):
    raw = message.encode()
    assert_decodes_or_is_rejected(raw[:start_index] + replacement + raw[start_index + length :])


@settings(max_examples=30)
@given(ARBITRARY_JSON)
def test_arbitrary_value_in_known_schema_raises_only_rejected_error(value):
    for message in map(json.loads, VALID_MESSAGES):
        for container, key in list(walk_json(message)):
            original_value = container[key]
            container[key] = value
            assert_decodes_or_is_rejected(json.dumps(message).encode())
            container[key] = original_value


@given(st.text(min_size=1), st.text().filter(str.strip), st.booleans())
def test_plain_post_preserves_id_and_text(post_id, text, ensure_ascii):
    raw = json.dumps({"id": post_id, "text": text}, ensure_ascii=ensure_ascii).encode()
    assert Decoder().decode(raw) == [Post(post_id, text)]
