import time

import pytest

from lexgan.feeds.post import Post, Source
from lexgan.inference.verdict import Score
from lexgan_workers.stats import spread_counter
from lexgan_workers.stats.spread_counter import SpreadCounter
from lexgan_workers.stats.spread_table import SpreadTable


@pytest.fixture
def set_time(monkeypatch):
    def set_seconds(seconds):
        monkeypatch.setattr(time, "time", lambda: 1_800_000_000 + seconds)

    set_seconds(0)
    return set_seconds


def record_stories(counter, story_keys):
    posts = [Post("", "", source=Source("posts", 0, offset)) for offset in range(len(story_keys))]
    counter.record_batch(posts, [Score(0, 0, story_key) for story_key in story_keys])


def test_replicas_are_summed_and_a_newer_count_replaces_the_older(set_time):
    table, first_counter, second_counter = SpreadTable(), SpreadCounter(), SpreadCounter()
    record_stories(second_counter, ["shared"] * 3 + ["single"])
    for story_keys in ["local"] * 4 + ["shared"], ["shared"]:
        record_stories(first_counter, story_keys)
        table.add_counts(first_counter.take_changes() + second_counter.take_changes())
    assert [(spread.story, spread.posts_per_minute) for spread in table.rank_stories(10)] == [
        ("shared", 5),
        ("local", 4),
    ]
    assert first_counter.take_changes() == []


def test_current_story_outranks_a_larger_earlier_one_which_then_expires(set_time):
    table, counter = SpreadTable(), SpreadCounter()
    record_stories(counter, ["earlier"] * 100)
    set_time(105)
    record_stories(counter, ["current"] * 30)
    table.add_counts(counter.take_changes())
    current, earlier = table.rank_stories(10)
    assert (current.story, current.post_counts[-2:]) == ("current", [0, 30])
    assert (earlier.posts_per_minute, earlier.post_counts[-2:]) == (pytest.approx(25), [100, 0])
    set_time(600)
    assert [spread.story for spread in table.rank_stories(10)] == ["current"]


@pytest.mark.parametrize("posts_per_other_story", [1, 2])
def test_frequent_story_is_counted_in_bounded_memory(set_time, monkeypatch, posts_per_other_story):
    monkeypatch.setattr(spread_counter, "MAX_COUNTED_STORIES", 300)
    monkeypatch.setattr(spread_counter, "MAX_RETAINED_STORIES", 100)
    counter = SpreadCounter()
    for batch_index in range(100):
        other_keys = [f"{batch_index}-{index}" for index in range(50)] * posts_per_other_story
        record_stories(counter, [*other_keys, *["frequent"] * (batch_index >= 50)])
        assert len(counter._post_counts) == len(counter._sources) <= 300
    top_story = counter.take_changes()[0].stories[0]
    assert top_story.story == "frequent"
    assert top_story.post_count in (49, 50)  # Its first post may be dropped with the other single posts.
