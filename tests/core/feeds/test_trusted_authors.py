import json

import pytest

from lexgan.feeds.messages import Decoder
from lexgan.feeds.post import Post
from lexgan.feeds.trusted_authors import TrustedAuthors

TRUSTED_AUTHORS = TrustedAuthors(
    ["x:1652541", "Twitter:@SkyNews", "did:plc:abc", "mastodon:@desk@news.example", "forum:staff", "newsroom"]
)


@pytest.mark.parametrize(
    ("platform", "author", "author_id", "is_expected"),
    [
        ("x", "AnyHandle", "1652541", True),
        ("twitter", "skynews", "7", True),
        ("bluesky", "news.example", "did:plc:abc", True),
        ("mastodon", "desk@news.example", "9", True),
        ("forum", "staff", None, True),
        (None, "newsroom", None, True),
        ("mastodon", "someone", "1652541", False),  # The same id on another platform.
        (None, "SkyNews", "1652541", False),
        ("x", "newsroom", None, False),
        ("x", "1652541", "666", False),  # A trusted id as the name of another account.
        (None, "newsroom", "666", False),
        ("x", "S\N{KELVIN SIGN}yNews", "666", False),
        ("mastodon", "desk@other.example", "666", False),
        ("x", None, None, False),
    ],
)
def test_entry_matches_only_its_account_on_its_platform(platform, author, author_id, is_expected):
    post = Post("1", "text", platform=platform, author=author, author_id=author_id)
    assert TRUSTED_AUTHORS.matches(post) == is_expected


@pytest.mark.parametrize(
    "extra_fields",
    [
        {"user": {"id_str": "666", "screen_name": "other", "name": "SkyNews"}},
        {
            "user": {"id_str": "666", "screen_name": "other"},
            "retweeted_status": {"text": "news", "user": {"id_str": "1652541", "screen_name": "SkyNews"}},
        },
    ],
)
def test_display_name_and_retweet_confer_no_trust(extra_fields):
    (post,) = Decoder().decode(json.dumps({"id_str": "1", "text": "news", **extra_fields}).encode())
    assert (post.platform, post.author) == ("x", "other")
    assert not TRUSTED_AUTHORS.matches(post)


@pytest.mark.parametrize(
    ("entry", "expected_message"),
    [
        ("x:Reuters", "a handle is 'x:@Reuters'"),
        ("bluesky:news.example", "a handle is 'bluesky:@news.example'"),
        ("mastodon:desk1@news.example", "not an account id"),
        ("x:", "PLATFORM:ID"),
        ("x:@", "PLATFORM:ID"),
        ("https://x.com/Reuters", "PLATFORM:ID"),
    ],
)
def test_entry_that_could_never_match_is_rejected(entry, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        TrustedAuthors([entry])
