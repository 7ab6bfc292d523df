"""The reviews and traffic collected in production, deduplicated to one example per story."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from lexgan.text.story_key import compute_story_key

HOLDOUT_MODULUS = 5  # one story in this many is held out


class LabelledStory(NamedTuple):
    text: str
    is_rumor: bool
    reviewer: str


def is_held_out(story_key: str) -> bool:
    """Decide from `story_key` alone, so that no later model is trained on an earlier model's test data."""
    return int(story_key, 16) % HOLDOUT_MODULUS == 0


@dataclass(frozen=True)
class FeedbackDataset:
    """Reviewed and unreviewed stories. Each list is sorted by story key.

    Attributes:
        recent_texts: The sample of traffic, as given, with its reposts.
        unlabelled_texts: One text for each story of `recent_texts` that has no review.
        unlabelled_train_texts: Those of `unlabelled_texts` that are not held out.
    """

    train_examples: list[LabelledStory]
    held_out_examples: list[LabelledStory]
    reviewed_story_keys: frozenset[str]
    recent_texts: Sequence[str]
    unlabelled_texts: list[str]
    unlabelled_train_texts: list[str]

    @classmethod
    def from_reviews(cls, reviews: Iterable[LabelledStory], recent_texts: Sequence[str]) -> Self:
        """Build the dataset. Of several `reviews` of one story, the last is used."""
        reviews_by_story = {compute_story_key(review.text): review for review in reviews}
        texts_by_story = {compute_story_key(text): text for text in recent_texts}
        reviewed_keys = sorted(reviews_by_story)
        unreviewed_keys = sorted(texts_by_story.keys() - reviews_by_story.keys())
        return cls(
            train_examples=[reviews_by_story[key] for key in reviewed_keys if not is_held_out(key)],
            held_out_examples=[reviews_by_story[key] for key in reviewed_keys if is_held_out(key)],
            reviewed_story_keys=frozenset(reviewed_keys),
            recent_texts=recent_texts,
            unlabelled_texts=[texts_by_story[key] for key in unreviewed_keys],
            unlabelled_train_texts=[texts_by_story[key] for key in unreviewed_keys if not is_held_out(key)],
        )
