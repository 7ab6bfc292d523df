"""Measures how often reviews override paraphrases and denials of their stories, and unrelated posts."""

from collections.abc import Callable
from pathlib import Path
from random import Random

from benchmarks.harness.experiments import format_markdown_table
from benchmarks.harness.input_data import read_distinct_texts
from lexgan import Lesson, Moderator
from lexgan.datasets import read_examples, rumor_labels
from lexgan.inference.verdict import Verdict

MAX_REVIEWS_PER_DECISION = 300
MIN_REVIEWED_WORD_COUNT = 10
BACKGROUND_LESSON_COUNT = 100_000
WORD_DROP_PROBABILITY = 0.25
REVIEW_NAME_BY_DECISION = {"passed": "Confirmed", "flagged": "Dismissed"}  # each review reverses the decision


def _drop_words(text: str, rng: Random) -> str:
    return " ".join(word for word in text.split() if rng.random() > WORD_DROP_PROBABILITY)


def _swap_halves_and_add_words(text: str, _: Random) -> str:
    words = text.split()
    midpoint = len(words) // 2
    return " ".join(["Wow, apparently", *words[midpoint:], "and", *words[:midpoint]])


def _quote_in_denial(text: str, _: Random) -> str:
    return f'This has been debunked, please stop sharing it: "{text}" is false'


TEXT_TRANSFORMS: dict[str, Callable[[str, Random], str]] = {
    "with a quarter of the words removed": _drop_words,
    "with the halves swapped and three words added": _swap_halves_and_add_words,
    "and quoted in a denial": _quote_in_denial,
}


def build_background_lessons(data_directory: Path) -> list[Lesson]:
    """Return `BACKGROUND_LESSON_COUNT` lessons: PHEME's labelled posts, then model-labelled replies."""
    examples = read_examples(data_directory / "pheme.jsonl")
    lessons = [
        Lesson(str(example.id), example.text, is_rumor)
        for example, is_rumor in zip(examples, rumor_labels(examples), strict=True)
    ]
    reply_count = max(BACKGROUND_LESSON_COUNT - len(lessons), 0)
    replies = read_distinct_texts(data_directory / "pheme_replies.jsonl.gz")[:reply_count]
    lessons += [
        Lesson(verdict.id, verdict.text, verdict.decision == "flagged")
        for verdict in Moderator.load().moderate(replies)
    ]
    return lessons[:BACKGROUND_LESSON_COUNT]


def build_paraphrase_table(data_directory: Path) -> str:
    """Confirm passed everyday tweets, dismiss flagged ones, and tabulate the resulting override rates."""
    moderator = Moderator.load()
    everyday_verdicts = moderator.moderate(read_distinct_texts(data_directory / "everyday_tweets.jsonl.gz"))
    texts_by_decision = _select_texts_to_review(everyday_verdicts[::2])
    verdicts_by_row = _collect_paraphrase_verdicts(moderator, texts_by_decision)
    verdicts_by_row["Other everyday tweets"] = everyday_verdicts[1::2]

    story_lessons = [
        Lesson("", text, rumor=decision == "passed")
        for decision, texts in texts_by_decision.items()
        for text in texts
    ]
    background_lessons = build_background_lessons(data_directory)
    rows = [[name, f"{len(verdicts):,}"] for name, verdicts in verdicts_by_row.items()]
    for lessons in story_lessons, background_lessons + story_lessons:
        moderator.remember(lessons)
        for row, original_verdicts in zip(rows, verdicts_by_row.values(), strict=True):
            row.append(f"{_measure_override_rate(moderator, original_verdicts):.2%}")
    header = (
        "Posts",
        "Count",
        f"Overridden, with {len(story_lessons)} reviews",
        f"With {len(background_lessons):,} more reviews",
    )
    return format_markdown_table("Paraphrases", header, rows)


def _select_texts_to_review(verdicts: list[Verdict]) -> dict[str, list[str]]:
    """Return the texts to review, keyed by the model's decision."""
    long_verdicts = [verdict for verdict in verdicts if len(verdict.text.split()) >= MIN_REVIEWED_WORD_COUNT]
    texts_by_decision = {}
    for decision in REVIEW_NAME_BY_DECISION:
        texts = [verdict.text for verdict in long_verdicts if verdict.decision == decision]
        texts_by_decision[decision] = texts[:MAX_REVIEWS_PER_DECISION]
    return texts_by_decision


def _collect_paraphrase_verdicts(
    moderator: Moderator, texts_by_decision: dict[str, list[str]]
) -> dict[str, list[Verdict]]:
    """Return, by row name, the verdicts on the transformed texts that keep their original's decision."""
    rng = Random(0)
    verdicts_by_row = {}
    for decision, texts in texts_by_decision.items():
        for description, transform_text in TEXT_TRANSFORMS.items():
            verdicts = moderator.moderate([transform_text(text, rng) for text in texts])
            row_name = f"{REVIEW_NAME_BY_DECISION[decision]}, {description}"
            verdicts_by_row[row_name] = [verdict for verdict in verdicts if verdict.decision == decision]
    return verdicts_by_row


def _measure_override_rate(moderator: Moderator, original_verdicts: list[Verdict]) -> float:
    """Return the fraction of `original_verdicts` whose post gets a different decision from `moderator`."""
    new_verdicts = moderator.moderate([verdict.text for verdict in original_verdicts])
    verdict_pairs = zip(original_verdicts, new_verdicts, strict=True)
    return sum(original.decision != new.decision for original, new in verdict_pairs) / len(new_verdicts)
