"""Comparison of two models' decisions on the same posts."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct, field

from lexgan.feeds.post import Post
from lexgan.inference.moderator import Moderator
from lexgan.inference.verdict import Verdict
from lexgan.retraining.feedback_dataset import is_held_out
from lexgan.retraining.memorized_texts import MemorizedTexts

MAX_REPORTED_DISAGREEMENTS = 20
DECISIONS = ("flagged", "anomalous", "passed")  # in the order of the report's rows and columns


class Disagreement(Struct, frozen=True):
    """Two verdicts with different decisions on one post. `label` is its story's review, if it has one."""

    first: Verdict
    second: Verdict
    label: str | None

    @property
    def score_difference(self) -> float:
        return abs((self.first.rumor_score or 0) - (self.second.rumor_score or 0))


class BacktestResult(Struct, frozen=True):
    """The result of `compare_models`. Its encoded field names are the keys of the backtest's JSON output.

    Attributes:
        decision_counts: Post counts by the first model's decision, and then by the second's.
        exclusively_correct_counts: For each model, the number of reviewed stories on which it alone agrees
            with the review. Only held-out stories that are in neither model's story memory count.
        largest_disagreements: One per story, in descending order of `score_difference`.
    """

    model_versions: tuple[str, str] = field(name="models")
    post_count: int = field(name="posts")
    disagreement_count: int = field(name="disagreements")
    decision_counts: dict[str, dict[str, int]] = field(name="decisions")
    exclusively_correct_counts: tuple[int, int] = field(name="judged_right")
    largest_disagreements: list[Disagreement] = field(name="widest")


def compare_models(
    first: Moderator, second: Moderator, batches: Iterable[Sequence[Post]], labels_by_story: Mapping[str, str]
) -> BacktestResult:
    """Moderate `batches` with both models, and summarise where their decisions differ."""
    pair_counts = Counter[tuple[str, str]]()
    disagreements_by_story: dict[str, Disagreement] = {}
    is_second_correct_by_story: dict[str, bool] = {}
    memorized_texts = MemorizedTexts(first.model, second.model)
    for posts in batches:
        for first_verdict, second_verdict in zip(first.moderate(posts), second.moderate(posts), strict=True):
            decision_pair = (first_verdict.decision, second_verdict.decision)
            pair_counts[decision_pair] += 1
            if first_verdict.decision == second_verdict.decision:
                continue
            story_key = first_verdict.story
            label = labels_by_story.get(story_key)
            disagreements_by_story.setdefault(story_key, Disagreement(first_verdict, second_verdict, label))
            is_decisive = label and "flagged" in decision_pair and is_held_out(story_key)
            if is_decisive and not memorized_texts.match_texts([first_verdict.text]).item():
                is_second_correct_by_story[story_key] = (second_verdict.decision == "flagged") == (
                    label == "rumor"
                )
        disagreements_by_story = _keep_largest_disagreements(disagreements_by_story)

    agreement_count = sum(pair_counts[decision, decision] for decision in DECISIONS)
    second_correct_count = sum(is_second_correct_by_story.values())
    first_correct_count = len(is_second_correct_by_story) - second_correct_count
    return BacktestResult(
        model_versions=(first.version, second.version),
        post_count=pair_counts.total(),
        disagreement_count=pair_counts.total() - agreement_count,
        decision_counts={
            row: {column: pair_counts[row, column] for column in DECISIONS} for row in DECISIONS
        },
        exclusively_correct_counts=(first_correct_count, second_correct_count),
        largest_disagreements=list(disagreements_by_story.values()),
    )


def _keep_largest_disagreements(
    disagreements_by_story: Mapping[str, Disagreement],
) -> dict[str, Disagreement]:
    largest_items = heapq.nlargest(
        MAX_REPORTED_DISAGREEMENTS, disagreements_by_story.items(), key=lambda item: item[1].score_difference
    )
    return dict(largest_items)
