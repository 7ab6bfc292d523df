import json

import pytest

from lexgan.feeds.limits import MAX_POST_COST, MAX_POSTS_PER_MESSAGE
from lexgan.feeds.messages import Decoder, RejectedError

LONG_TEXT = "dam " * 112_500


def create_page(post_count, includes=None, **post_fields):
    posts = [{"id": str(index), "text": "wow", **post_fields} for index in range(post_count)]
    return {"data": posts, "includes": includes}


def decode_message(message, **decoder_options):
    return Decoder(**decoder_options).decode(json.dumps(message, ensure_ascii=False).encode())


def create_repost_page(post_count, text):
    reference = {"type": "retweeted", "id": "a"}
    return create_page(post_count, {"tweets": [{"id": "a", "text": text}]}, referenced_tweets=[reference])


@pytest.mark.parametrize(
    "page",
    [
        create_repost_page(5000, LONG_TEXT),
        create_repost_page(100, "\ufdfa" * 10_000),
        create_page(
            5000, {"media": [{"media_key": "a", "alt_text": LONG_TEXT}]}, attachments={"media_keys": ["a"]}
        ),
        create_page(5000) | {"meta": {"note": LONG_TEXT}},
    ],
    ids=["reposts", "decomposition", "alt text", "copied field"],
)
def test_page_that_repeats_a_long_value_is_rejected(page):
    with pytest.raises(RejectedError, match="decodes to more than 4,000,000 characters"):
        decode_message(page, copy_fields=["meta"])


@pytest.mark.parametrize(("character", "cost"), [("a", 1), ("\ufdfa", 18)])
def test_post_is_rejected_only_above_max_post_cost(character, cost):
    text = character * (MAX_POST_COST // cost)
    assert decode_message({"id": "1", "text": text})[0].text == text
    with pytest.raises(RejectedError, match="1,000,000 characters once normalised"):
        decode_message({"id": "1", "text": text + character})


def test_page_is_rejected_only_above_max_post_count():
    assert len(decode_message(create_page(MAX_POSTS_PER_MESSAGE))) == MAX_POSTS_PER_MESSAGE
    with pytest.raises(RejectedError, match="more than 10,000 posts"):
        decode_message(create_page(MAX_POSTS_PER_MESSAGE + 1))


def test_full_archive_page_of_500_large_posts_is_accepted():
    assert len(decode_message(create_page(500, context_annotations=["a" * 4200]))) == 500
