import pytest

from lexgan.matching.entries import EntryEncoder
from lexgan.matching.name_overlap import shares_only_names


@pytest.mark.parametrize(
    ("post", "expected"),
    [
        ("Mara Quill landed in Los Angeles", True),
        ("Mara Quill is my favourite singer", True),
        ("Mara Quill is dead", False),
    ],
)
def test_post_needs_a_word_besides_the_subject(post, expected):
    (entry,) = EntryEncoder().encode([("Singer Mara Quill has died in Los Angeles.", None)])
    assert shares_only_names(post, entry) == expected
