from hashlib import blake2b

import pytest

from lexgan.text.story_key import compute_story_key


@pytest.mark.parametrize(
    ("text", "other_text", "is_same_story"),
    [
        ("Wow https://a.example/1", "RT @b: wow!! https://a.example/1.", True),
        ("Wow https://a.example/1", "Wow https://a.example/2", False),
        ("Wow https://a.example/1", "Wow", False),
        ("Wow a.example/news/1", "Wow a.example/news/2", False),
        ("So good 😂", "so good 😂😂😂", True),
        ("So good 😂", "So good 🔫", False),
        ("The dam near Tolvik has burst https://a.example/1", "The dam near Tolvik has burst 😱", True),
    ],
)
def test_links_and_emoji_are_part_of_only_a_short_story(text, other_text, is_same_story):
    assert (compute_story_key(text) == compute_story_key(other_text)) == is_same_story


@pytest.mark.parametrize(
    ("text", "words"), [("Wow, nice!", b"wow nice "), ("A b c d e f https://a.example/1 😱", b"a b c d e f ")]
)
def test_key_of_any_other_post_is_the_hash_of_its_words(text, words):
    assert compute_story_key(text) == blake2b(words, digest_size=8).hexdigest()
