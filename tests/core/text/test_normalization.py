from random import Random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lexgan.text.normalization import normalize_texts, serialize_token_rows
from lexgan.text.normalization_rules import LINK_PLACEHOLDER, find_links, normalize_text
from lexgan.text.story_key import extract_story_words

FRAGMENTS = [
    *"aZ1_@#&;:.,'/( \t\n\0\x1c\xa0é’\ud800",
    "www",
    "wW.",
    "amp",
    "rt",
    "http",
    "HTTP://",
    "https://",
]
TEXT_STRATEGY = st.lists(st.sampled_from(FRAGMENTS) | st.characters(), max_size=8).map("".join)
BATCH_STRATEGY = st.lists(TEXT_STRATEGY, max_size=4)


@settings(max_examples=1000)
@given(BATCH_STRATEGY)
@example(["http://a\xa0b", "#www.a", "a@b_c@", "", "!" * 9])
def test_fast_path_matches_reference_normalization(texts):
    assert normalize_texts(texts) == serialize_token_rows(map(normalize_text, texts))


@settings(max_examples=300)
@given(BATCH_STRATEGY)
@example(["ahttp abcdhttp abcdefghrt art rt"])
def test_story_words_are_alphanumeric_tokens_except_links_and_retweet_markers(texts):
    expected_words = [
        [token for token in normalize_text(text) if token.isalnum() and token not in (LINK_PLACEHOLDER, "rt")]
        for text in texts
    ]
    story_words = extract_story_words(normalize_texts(texts))
    assert [words.decode().split() for words in story_words] == expected_words


def test_fast_path_matches_reference_normalization_on_emoji_and_entity_fragments():
    random = Random(0)
    fragments = [*"@#&;./_'’…“£😂❤🇫\ufe0f\u200d\u0301é1au ", "amp;", "AMP;", "lt;", "quot;", "www", "http://"]
    texts = ["".join(random.choices(fragments, k=random.randint(1, 7))) for _ in range(20_000)]
    assert normalize_texts(texts) == serialize_token_rows(map(normalize_text, texts))


def test_fast_path_matches_reference_normalization_on_every_symbol():
    symbols = [
        *map(chr, range(0x80, 0x100)),
        *map(chr, range(0x2000, 0x2800)),
        *map(chr, range(0x1F100, 0x1FB10)),
    ]
    texts = [f"@a{symbol}b{symbol}{symbol}1 {symbol}" for symbol in symbols]
    assert normalize_texts(texts) == serialize_token_rows(map(normalize_text, texts))


def test_fast_path_matches_reference_normalization_on_link_and_mention_fragments():
    random = Random(0)
    fragments = [*"@@../-_:uU1 ", "u/", "com", ".com/", "name", "Name", "or", "pic", "www.", "https://"]
    texts = ["".join(random.choices(fragments, k=random.randint(1, 9))) for _ in range(20_000)]
    assert normalize_texts(texts) == serialize_token_rows(map(normalize_text, texts))


@pytest.mark.parametrize(
    "link",
    [
        "https://news.example/a",
        "www.news.example",
        "pic.twitter.com/x",
        "valleynews.example/2027/01/05/a...",
        "video.example/xQ3kZ9pLw2A?si...",
        "youtu.be/abc",
        "bit.ly/3x",
        "BBC.co.uk/news",
        "news.example/",
        "valley-news.press/dam-bursts",
        "valley.press/story/…",
        "natpo.st/aBcDe",
    ],
)
def test_link_normalizes_to_placeholder_with_or_without_scheme(link):
    text = f"Dam bursts: {link} today"
    assert normalize_texts([text]).split() == [b"dam", b"bursts", b":", b"http", b"today"]
    assert find_links(text) == [link]


@pytest.mark.parametrize("text", ["burstshttps://t.co/x", "bursts.pic.twitter.com/x", "bursts...bit.ly/x"])
def test_word_directly_before_link_is_kept(text):
    assert extract_story_words(normalize_texts([text])) == [b"bursts "]


@pytest.mark.parametrize(
    "text",
    [
        "end.Start",
        "and/or",
        "end.and/or",
        "it.He/she",
        "done.To/from",
        "so.his/her",
        "a.m./p.m.",
        "4.5/5",
        "you/them",
    ],
)
def test_prose_with_full_stop_or_slash_is_not_a_link_or_mention(text):
    assert "".join(normalize_texts([text]).decode().split()) == text.lower()


@pytest.mark.parametrize(
    "mention",
    ["@alice", "@alice.bsky.social", "@a-b.example", "@a_b@social.example", "@a.b@x.co.uk", "u/some-name_1"],
)
def test_mention_normalizes_to_placeholder_on_every_platform(mention):
    assert normalize_texts([f"ask {mention}. Now"]).split() == [b"ask", b"@", b".", b"now"]


@pytest.mark.parametrize(
    ("text", "expected_words"),
    [("@alice.Police", b"police "), ("@alice.don't", b"don t "), ("@a@b c", b"c ")],
)
def test_word_directly_after_mention_is_kept(text, expected_words):
    assert extract_story_words(normalize_texts([text])) == [expected_words]
