import random
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from lexgan_workers.actions.events import ActionEvent
from lexgan_workers.actions.ledger import ActionLedger
from lexgan_workers.storage.deletions import PostReference


class SimulatedTopic:
    """An actions topic in memory, with a ledger that follows it."""

    def __init__(self):
        self.events = []
        self.deleted_ids = set()
        self.restart_ledger()

    def restart_ledger(self):
        self.ledger = ActionLedger(
            timedelta(days=30), lambda posts: [post.id in self.deleted_ids for post in posts]
        )
        self.ledger.apply_events(self.events)

    def append_events(self, events):
        self.events += events
        self.ledger.apply_events(events)

    def add_review(self, action, post_id, age_days=0, **fields):
        created_at = datetime.now(UTC) - timedelta(days=age_days)
        fields = {"story": "story", "reviewer": "ann", "created_at": created_at} | fields
        event = ActionEvent(schema=1, event_id=uuid4().hex, action=action, id=post_id, **fields)
        self.append_events([event])
        return event

    def undo_review(self, review):
        return self.add_review("retracted", review.id, retracts=review.event_id, reviewer="bob")

    def add_posts(self, *post_ids, platform=None):
        self.ledger.add_posts(("story", PostReference(post_id, platform)) for post_id in post_ids)

    def publish_missing_events(self):
        """Return the sorted `(action, id)` pairs that were missing."""
        start_index = len(self.events)
        while events := self.ledger.create_missing_events(max_event_count=2):
            self.append_events(events)
        return sorted((event.action, event.id) for event in self.events[start_index:])


@pytest.fixture
def topic():
    return SimulatedTopic()


def test_each_other_post_is_matched_once_and_an_undo_retracts_each_match(topic):
    review = topic.add_review("confirmed", "a")
    topic.add_posts("a", "b", "b", 'c\0"é')
    assert topic.publish_missing_events() == [("matched", "b"), ("matched", 'c\0"é')]
    matches = topic.events[1:]

    topic.restart_ledger()
    topic.add_posts("a", "b", 'c\0"é')
    assert topic.publish_missing_events() == []

    undo = topic.undo_review(review)
    topic.append_events([review, undo, review])
    assert topic.publish_missing_events() == [("retracted", "b"), ("retracted", 'c\0"é')]
    assert {(event.retracts, event.cause, event.reviewer) for event in topic.events[-2:]} == {
        (match.event_id, undo.event_id, "bob") for match in matches
    }


def test_a_dismissal_retracts_all_posts_and_its_undo_restores_those_not_deleted(topic):
    topic.add_review("confirmed", "a")
    topic.add_posts("b", "c")
    topic.publish_missing_events()

    dismissal = topic.add_review("dismissed", "a")
    assert topic.publish_missing_events() == [("retracted", "a"), ("retracted", "b"), ("retracted", "c")]

    topic.deleted_ids.add("b")
    topic.undo_review(dismissal)
    assert topic.publish_missing_events() == [("matched", "a"), ("matched", "c")]


def test_undoing_one_of_two_confirmations_keeps_an_action_on_every_post(topic):
    first_review = topic.add_review("confirmed", "a")
    topic.add_review("confirmed", "b")
    topic.undo_review(first_review)

    assert topic.publish_missing_events() == [("matched", "a")]


def test_an_expired_confirmation_matches_no_new_post_but_can_be_undone(topic):
    review = topic.add_review("confirmed", "a", age_days=31)
    topic.add_review("matched", "b", age_days=31, cause=review.event_id)
    topic.add_posts("c")
    assert topic.publish_missing_events() == []
    assert topic.ledger.find_confirmed_stories(["story"]) == set()

    topic.undo_review(review)
    assert topic.publish_missing_events() == [("retracted", "b")]


def test_the_actions_of_a_story_whose_reviews_left_the_topic_stand_and_block_no_retraction(topic):
    for index in range(20):
        topic.add_review("matched", "a", story=f"old-{index}", cause="expired")
    topic.add_review("confirmed", "b")
    topic.add_review("dismissed", "b")

    assert topic.publish_missing_events() == [("retracted", "b")]


def test_one_id_is_two_posts_only_on_two_named_platforms(topic):
    topic.add_review("confirmed", "a")
    for platform in ("x", "Twitter", "mastodon", None):
        topic.add_posts("a", "b", platform=platform)

    assert topic.publish_missing_events() == [("matched", "b")] * 2
    assert {event.platform for event in topic.events[1:]} == {"x", "mastodon"}


@pytest.mark.parametrize("seed", range(5))
def test_random_reviews_and_restarts_leave_each_post_with_the_state_of_its_story(topic, seed):
    rng = random.Random(seed)
    post_ids = list("abcdef")
    active_reviews = []
    for _ in range(40):
        if active_reviews and rng.random() < 0.4:
            topic.undo_review(active_reviews.pop(rng.randrange(len(active_reviews))))
        else:
            active_reviews.append(
                topic.add_review(rng.choice(["confirmed", "dismissed"]), rng.choice(post_ids))
            )
        if rng.random() < 0.2:
            topic.restart_ledger()
        topic.add_posts(*post_ids)
        topic.publish_missing_events()

        removed_ids = set()
        for event in topic.events:
            if event.cause:
                assert (event.id in removed_ids) == (event.action == "retracted")
            if event.action == "retracted":
                removed_ids.discard(event.id)
            elif event.action != "dismissed":
                removed_ids.add(event.id)
        is_confirmed = active_reviews and active_reviews[-1].action == "confirmed"
        assert removed_ids == (set(post_ids) if is_confirmed else set())
