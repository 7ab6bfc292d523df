"""Limits on what a message decodes to. A page can repeat one text many times, so its size is no bound."""

from collections.abc import Iterable

import msgspec

from lexgan.feeds.json_parsing import RejectedError
from lexgan.feeds.post import Post
from lexgan.text.scoring_cost import MAX_COST_PER_CHARACTER, estimate_scoring_cost

MAX_POST_COST = 1_000_000
MAX_MESSAGE_COST = 4_000_000
MAX_POSTS_PER_MESSAGE = 10_000
# No text of this length can exceed a limit, whatever its characters.
MAX_UNCHECKED_TEXT_LENGTH = MAX_POST_COST // MAX_COST_PER_CHARACTER


def collect_posts_within_limits(posts: Iterable[Post]) -> list[Post]:
    """Return the `posts` of one message as a list. Iteration stops as soon as they exceed a limit.

    Raises:
        RejectedError: `posts` exceed `MAX_POST_COST`, `MAX_MESSAGE_COST` or `MAX_POSTS_PER_MESSAGE`.
    """
    collected_posts = []
    text_length = 0
    field_bytes = 0
    for post in posts:
        collected_posts.append(post)
        text_length += len(post.text)
        if post.fields:
            field_bytes += len(msgspec.json.encode(post.fields))
        _check_message_cost(text_length + field_bytes)
        if len(collected_posts) > MAX_POSTS_PER_MESSAGE:
            raise RejectedError(f"the record has more than {MAX_POSTS_PER_MESSAGE:,} posts")
    if text_length + field_bytes > MAX_UNCHECKED_TEXT_LENGTH:
        _check_scoring_costs(collected_posts, field_bytes)
    return collected_posts


def _check_scoring_costs(posts: list[Post], field_bytes: int) -> None:
    message_cost = field_bytes
    for post in posts:
        post_cost = estimate_scoring_cost(post.text[: MAX_POST_COST + 1])
        if post_cost > MAX_POST_COST:
            raise RejectedError(f"a post's text has more than {MAX_POST_COST:,} characters once normalised")
        message_cost += post_cost
        _check_message_cost(message_cost)


def _check_message_cost(message_cost: int) -> None:
    if message_cost > MAX_MESSAGE_COST:
        raise RejectedError(
            f"the record decodes to more than {MAX_MESSAGE_COST:,} characters of text and `copy_fields`"
        )
