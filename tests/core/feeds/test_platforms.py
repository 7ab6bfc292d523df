import contextlib
import json
from random import Random

import msgspec
import pytest

from lexgan import Moderator
from lexgan.feeds.messages import Decoder, RejectedError
from lexgan.feeds.post import Deletion, Post
from lexgan.text.story_key import compute_story_key

CLAIM = "Dam reportedly bursts near Tolvik, 40 feared drowned"
TIME = "2027-01-05T10:00:00Z"
DID = "did:plc:example"
POST_URI = f"at://{DID}/app.bsky.feed.post/3k"
LINK_CARD = {"external": {"uri": "https://news.example/a", "title": CLAIM, "description": ""}}


def decode_message(message, **decoder_options):
    return Decoder(**decoder_options).decode(json.dumps(message).encode())


def create_commit(text="wow", operation="create", collection="app.bsky.feed.post", **record_fields):
    record = {"text": text, "createdAt": TIME, **record_fields}
    return {"operation": operation, "collection": collection, "rkey": "3k", "record": record}


def create_jetstream_v1_event(text="wow", **commit_fields):
    return {"did": DID, "kind": "commit", "commit": create_commit(text, **commit_fields)}


def create_jetstream_v2_frame(kind, **fields):
    return {
        "$type": "message",
        "payload": {"$type": f"network.bsky.jetstream.subscribeEvents#{kind}", **fields},
    }


def create_link_facet(start, end, url):
    return {"index": {"byteStart": start, "byteEnd": end}, "features": [{"uri": url}]}


def create_status(content="<p>wow</p>", **fields):
    account = {"id": "8", "acct": "one@social.example"}
    return {
        "id": "7",
        "account": account,
        "content": content,
        "spoiler_text": "",
        "visibility": "public",
    } | fields


def create_mastodon_event(event_type, payload):
    return {"stream": ["public"], "event": event_type, "payload": json.dumps(payload)}


def create_v2_page(includes=None, **post_fields):
    return {"data": [{"id": "1", "text": "wow", **post_fields}], "includes": includes or {}}


def create_activity_event(event_type, payload, **fields):
    return {"data": {"event_uuid": "9", "event_type": event_type, "payload": payload, **fields}}


def create_submission(title="wow", **fields):
    return {"id": "r1", "subreddit": "example", "title": title, **fields}


POST_VIEW = {
    "uri": POST_URI,
    "author": {"did": DID, "handle": "one.example"},
    "record": create_commit()["record"],
}
REPOST_REFERENCE = {"type": "retweeted", "id": "2"}
V1_MEDIA = {"extended_entities": {"media": [{"ext_alt_text": CLAIM}]}}
V2_MEDIA = {"media": [{"media_key": "3_1", "alt_text": CLAIM}]}
V2_POLL = {"id": "4", "options": [{"label": CLAIM}]}
REDDIT_COMMENT = {"id": "c1", "subreddit": "example", "body": "wow"}

# Each of these has the text "wow", and `CLAIM` in another part.
MESSAGES_WITH_PARTS = {
    "bluesky link card": create_jetstream_v1_event(embed=LINK_CARD),
    "bluesky card description": create_jetstream_v1_event(embed={"external": {"description": CLAIM}}),
    "bluesky images": create_jetstream_v1_event(
        embed={"images": [{"alt": ""}, {"alt": CLAIM}, {"alt": CLAIM}]}
    ),
    "bluesky gallery": create_jetstream_v1_event(embed={"items": [{"alt": CLAIM}]}),
    "bluesky video": create_jetstream_v1_event(embed={"video": {}, "alt": CLAIM}),
    "bluesky quote with media": create_jetstream_v1_event(embed={"record": {}, "media": LINK_CARD}),
    "jetstream v2": create_jetstream_v2_frame("commit", did=DID, **create_commit(embed=LINK_CARD)),
    "mastodon content warning": create_status(spoiler_text=CLAIM),
    "mastodon link card": create_status(card={"title": CLAIM}),
    "mastodon alt text": create_status(media_attachments=[{"description": None}, {"description": CLAIM}]),
    "mastodon poll": create_status(poll={"options": [{"title": CLAIM}]}),
    "mastodon boost": create_status("", reblog=create_status(card={"title": CLAIM})),
    "mastodon webhook": {"event": "status.created", "object": create_status(spoiler_text=CLAIM)},
    "mastodon event": create_mastodon_event("update", create_status(spoiler_text=CLAIM)),
    "gotosocial source": create_status(spoiler_text=CLAIM, text="**wow**"),
    "v1.1 alt text": {"id_str": "1", "text": "wow", **V1_MEDIA},
    "v1.1 link card": {"id_str": "1", "text": "wow", "entities": {"urls": [{"unwound": {"title": CLAIM}}]}},
    "v1.1 poll": {"id_str": "1", "text": "wow", "entities": {"polls": [{"options": [{"text": CLAIM}]}]}},
    "v1.1 extended retweet": {
        "id_str": "1",
        "text": "RT @one: w…",
        "retweeted_status": {"text": "w…", "extended_tweet": {"full_text": "wow", **V1_MEDIA}},
    },
    "x archive": {"tweet": {"id_str": "1", "full_text": "wow", **V1_MEDIA}},
    "v2 link card": create_v2_page(entities={"urls": [{"title": CLAIM, "description": "A summary"}]}),
    "v2 note link card": create_v2_page(note_tweet={"text": "wow", "entities": {"urls": [{"title": CLAIM}]}}),
    "v2 alt text": create_v2_page(V2_MEDIA, attachments={"media_keys": ["3_1", "absent"]}),
    "v2 poll": create_v2_page({"polls": [V2_POLL]}, attachments={"poll_ids": ["4"]}),
    "v2 article": create_v2_page(article={"title": "wow", "plain_text": CLAIM, "preview_text": "Dam"}),
    "v2 repost": create_v2_page(
        {"tweets": [{"id": "2", "text": "wow", "attachments": {"media_keys": ["3_1"]}}], **V2_MEDIA},
        text="RT @one: w…",
        referenced_tweets=[REPOST_REFERENCE],
    ),
    "v2 flattened": {
        "id": "1",
        "text": "wow",
        "edit_history_post_ids": ["1"],
        "attachments": {"poll": V2_POLL},
    },
    "activity event": create_activity_event(
        "post.create", {"id": "1", "text": "wow", "attachments": {"media_keys": ["3_1"]}}, includes=V2_MEDIA
    ),
    "reddit selftext": create_submission(selftext=CLAIM),
    "reddit gallery": create_submission(selftext="[removed]", gallery_data={"items": [{"caption": CLAIM}]}),
    "reddit poll": create_submission(poll_data={"options": [{"text": CLAIM}]}),
    "reddit crosspost": create_submission(crosspost_parent_list=[create_submission(selftext=CLAIM)]),
}
BLUESKY_METADATA = (DID, TIME, f"https://bsky.app/profile/{DID}/post/3k")
BLUESKY_VIEW_POST = Post(POST_URI, "wow", None, None, "bluesky", "one.example", *BLUESKY_METADATA)
X_POST = Post("1", "wow", None, None, "x", "one", "8", TIME, "https://x.com/i/status/1")
POST_CASES = [
    (create_jetstream_v1_event(), Post(POST_URI, "wow", None, None, "bluesky", DID, *BLUESKY_METADATA)),
    (POST_VIEW, BLUESKY_VIEW_POST),
    ({"feed": [{"post": POST_VIEW, "reason": {"by": {"handle": "two.example"}}}]}, BLUESKY_VIEW_POST),
    ({"posts": [POST_VIEW], "cursor": "a"}, BLUESKY_VIEW_POST),
    ({"thread": {"post": POST_VIEW, "parent": {"notFound": True}, "replies": []}}, BLUESKY_VIEW_POST),
    (create_v2_page({"users": [{"id": "8", "username": "one"}]}, author_id="8", created_at=TIME), X_POST),
    (create_v2_page(author={"id": "8", "username": "one"}, created_at=TIME), X_POST),
    (
        {
            "id_str": "1",
            "text": "wow",
            "user": {"id_str": "8", "screen_name": "one"},
            "created_at": "Tue Jan 05 11:00:00 +0100 2027",
        },
        X_POST,
    ),
    (
        {"noteTweet": {"noteTweetId": "1", "createdAt": TIME, "core": {"text": "wow"}}},
        Post("1", "wow", platform="x", created_at=TIME),
    ),
    (
        create_status(created_at=TIME, url="https://social.example/7"),
        Post("7", "wow", None, None, "mastodon", "one@social.example", "8", TIME, "https://social.example/7"),
    ),
    (
        create_submission(
            author="one", author_fullname="t2_8", created_utc="1799143200", permalink="/r/a/r1"
        ),
        Post("r1", "wow", None, None, "reddit", "one", "t2_8", TIME, "https://www.reddit.com/r/a/r1"),
    ),
    (
        {"kind": "Listing", "data": {"children": [{"kind": "t1", "data": REDDIT_COMMENT}, {"kind": "more"}]}},
        Post("c1", "wow", platform="reddit"),
    ),
    (REDDIT_COMMENT | {"author": "[deleted]"}, Post("c1", "wow", platform="reddit")),
]
X_DELETION = Deletion("5", "x")
X_ACCOUNT_DELETION = Deletion("8", "x", "account")
BLUESKY_ACCOUNT_DELETION = Deletion(DID, "bluesky", "account")
DELETED_ACCOUNT = {"active": False, "status": "deleted"}
DELETION_CASES = [
    ({"delete": {"status": {"id": 4, "id_str": "5"}}}, X_DELETION),
    ({"status_withheld": {"id": 5, "user_id": 8}}, X_DELETION),
    *(({"data": {name: {"tweet": {"id": "5"}}}}, X_DELETION) for name in ("delete", "drop", "withheld")),
    ({"data": {"tweet_edit": {"tweet": {"id": "6"}, "edit_tweet_ids": ["4", "5", "6"]}}}, X_DELETION),
    ({"id": "5", "action": "delete", "created_at": TIME, "reason": "protected"}, X_DELETION),
    (create_activity_event("post.delete", {"id": "5", "author_id": "8"}), X_DELETION),
    ({"tweet": {"id_str": "5", "full_text": "wow", "deleted_at": TIME}}, X_DELETION),
    ({"user_delete": {"id": 8, "timestamp_ms": "1"}}, X_ACCOUNT_DELETION),
    *(
        ({"data": {name: {"user": {"id": "8"}}}}, X_ACCOUNT_DELETION)
        for name in ("user_delete", "user_protect", "user_suspend", "user_withheld")
    ),
    ({"stream": ["public"], "event": "delete", "payload": "5"}, Deletion("5", "mastodon")),
    (create_jetstream_v1_event(operation="delete"), Deletion(POST_URI, "bluesky")),
    (
        create_jetstream_v2_frame("commit", did=DID, **create_commit(operation="delete")),
        Deletion(POST_URI, "bluesky"),
    ),
    ({"did": DID, "kind": "account", "account": DELETED_ACCOUNT}, BLUESKY_ACCOUNT_DELETION),
    (create_jetstream_v2_frame("account", did=DID, account=DELETED_ACCOUNT), BLUESKY_ACCOUNT_DELETION),
]
SKIPPED_MESSAGES = [
    *(create_status(visibility=visibility) for visibility in ("direct", "private", "limited")),
    create_status(visibility="direct", text="wow"),
    create_status("", reblog=create_status(visibility="private")),
    create_mastodon_event("update", create_status(visibility="direct")),
    create_mastodon_event("conversation", {"last_status": create_status()}),
    create_jetstream_v2_frame("info", name="OutdatedCursor"),
    create_jetstream_v2_frame("account", did=DID, account={"active": False, "status": "deactivated"}),
    create_jetstream_v2_frame("commit", did=DID, **create_commit(collection="app.bsky.feed.like")),
    {"$type": "error", "error": "ConsumerTooSlow"},
    {"feed": [], "cursor": "a"},
    {"data": {"undrop": {"tweet": {"id": "5"}}}},
    {"data": {"user_undelete": {"user": {"id": "8"}}}},
    {"delete": {"favorite": {"tweet_id": 5}}},
    {"id": "5", "action": "rehydrate", "reason": "tweet_edited"},
    create_activity_event("dm.received", {"id": "1", "text": "wow"}),
    REDDIT_COMMENT | {"body": "[deleted]"},
    create_submission("[ Removed by Reddit ]", selftext="[removed]"),
]


@pytest.mark.parametrize("name", MESSAGES_WITH_PARTS)
def test_visible_part_follows_own_text_once(name):
    assert [post.text for post in decode_message(MESSAGES_WITH_PARTS[name])] == [f"wow\n\n{CLAIM}"]


@pytest.mark.parametrize(("own_text", "expected_text"), [("", CLAIM), (f"News: {CLAIM}", f"News: {CLAIM}")])
def test_part_is_scored_alone_and_is_not_repeated_after_text_that_contains_it(own_text, expected_text):
    assert decode_message(create_jetstream_v1_event(own_text, embed=LINK_CARD))[0].text == expected_text


@pytest.mark.parametrize(("message", "expected_post"), POST_CASES)
def test_post_has_platform_author_time_and_url(message, expected_post):
    assert decode_message(message) == [expected_post]


@pytest.mark.parametrize(("message", "expected_deletion"), DELETION_CASES)
def test_removal_notice_decodes_to_deletion(message, expected_deletion):
    assert decode_message(message) == expected_deletion


@pytest.mark.parametrize("message", SKIPPED_MESSAGES)
def test_message_without_public_text_is_skipped(message):
    assert decode_message(message) == []


def test_direct_status_is_skipped_even_with_text_path():
    assert decode_message(create_status(visibility="direct"), text_path="content") == []


def test_reddit_entities_are_decoded():
    assert decode_message(REDDIT_COMMENT | {"body": "&gt; a&amp;#x200B;b"})[0].text == "> a\u200bb"


@pytest.mark.parametrize(
    ("prefix", "label", "suffix", "expected_text"),
    [
        ("é🙂 ", "news.test/a-d...", " now", "é🙂 https://www.news.test/a-dam now"),
        ("(", "news.test", ").", "(https://www.news.test/a-dam)."),
        ("見て", "news.test", "見て", "見て https://www.news.test/a-dam 見て"),
        ("", "Dam bursts", "", "Dam bursts"),
        ("", "other.test", "", "other.test"),
    ],
)
def test_facet_expands_only_a_label_that_is_its_shortened_url(prefix, label, suffix, expected_text):
    start = len(prefix.encode())
    facet = create_link_facet(start, start + len(label), "https://www.news.test/a-dam")
    [post] = decode_message(create_jetstream_v1_event(prefix + label + suffix, facets=[facet, facet]))
    assert post.text == expected_text


def test_posts_that_differ_only_in_links_and_mentions_are_one_story():
    facet = create_link_facet(0, 9, "https://news.test")
    mastodon_link = '<a href="https://news.test/a?b=1&amp;c=2" rel="nofollow">news.test/a…</a>'
    messages = [
        create_jetstream_v1_event(f"news.test {CLAIM} @one.bsky.social", facets=[facet]),
        create_jetstream_v1_event(f"{CLAIM} valleynews.example/2027/01/05/a..."),
        create_status(f"<p>{CLAIM} {mastodon_link} @<span>one@social.example</span></p>"),
        create_status(f'<p class="quote-inline">RE: <a href="x"><span>https://</span>a.test</a></p>{CLAIM}'),
        create_submission(f"u/someone {CLAIM}"),
    ]
    assert {compute_story_key(decode_message(message)[0].text) for message in messages} == {
        compute_story_key(CLAIM)
    }


def test_token_offsets_index_the_decoded_text():
    random = Random(0)
    fragments = ["é", "👩‍👩‍👧", "İ", " ", "news.test/a...", "@one.example", "\n", "police "]
    posts = []
    for _ in range(200):
        text = "".join(random.choices(fragments, k=random.randint(0, 4)))
        facet = create_link_facet(random.randint(0, 3), random.randint(0, 20), "https://news.test/a-dam")
        posts += decode_message(create_jetstream_v1_event(text, facets=[facet], embed=LINK_CARD))
    spans = [
        (verdict.text, token) for verdict in Moderator.load().moderate(posts) for token in verdict.tokens
    ]
    assert any(token.start >= text.index(CLAIM) > 0 for text, token in spans)
    assert all(text[token.start : token.end] == token.text for text, token in spans)


def find_value_locations(value):
    """Yield the container and the key or index of every value nested in `value`."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from find_value_locations(value[key])


def test_any_replaced_value_raises_only_rejected_error():
    replacements = [None, True, -1, 1.5, 10**30, "", "a", "\ud83d", [], [[]], ["a"], [{}], {}, {"a": {}}]
    messages = [
        *MESSAGES_WITH_PARTS.values(),
        *(message for message, _ in POST_CASES + DELETION_CASES),
        *SKIPPED_MESSAGES,
        create_jetstream_v1_event("é news.test", facets=[create_link_facet(3, 12, "https://news.test")]),
    ]
    for message in json.loads(json.dumps(messages)):
        for container, key in list(find_value_locations(message)):
            original_value = container[key]
            for container[key] in replacements:
                with contextlib.suppress(RejectedError):
                    decoded = decode_message(message)
                    decoded_type = Deletion if isinstance(decoded, Deletion) else list[Post]
                    assert msgspec.json.decode(msgspec.json.encode(decoded), type=decoded_type) == decoded
            container[key] = original_value
