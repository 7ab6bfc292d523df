"""Measures how the time of tokenisation and of `Moderator.moderate` scales with a post's length.

python -m benchmarks.speed.growth
"""

import timeit
from collections.abc import Callable
from functools import partial

import typer

from lexgan import Moderator

REPEATED_PATTERNS = (
    "Police say two hostages have escaped from the cafe #SydneySiege. ",
    "a",
    "7",
    "!",
    "@",
    "#",
    "'",
    " ",
    "é",
    "\u0301",
    "\u200d",
    "ﷺ",
    "字",
    "😀",
    "a ",
    "1,",
    "&amp",
    "@a",
)
SHORT_POST_LENGTH = 25_000  # characters
LONG_POST_LENGTH = 10 * SHORT_POST_LENGTH
MAX_TIME_RATIO = 30  # of a long post to a short one: linear time gives 10, and quadratic time 100
RUN_COUNT = 3


def measure_min_seconds(process_text: Callable[[str], object], pattern: str, length: int) -> float:
    """Return the minimum time of `process_text` on `pattern`, repeated up to `length` characters."""
    text = pattern * (length // len(pattern))
    return min(timeit.repeat(partial(process_text, text), number=1, repeat=RUN_COUNT))


def main() -> None:
    """Exit with status 1 if time grows much faster than length for any repeated pattern."""
    moderator = Moderator.load()
    tokenizer = moderator.model.tokenizer
    stages: dict[str, Callable[[str], object]] = {
        "tokenise": lambda text: (
            tokenizer.encode_with_story_keys([text]),
            tokenizer.find_word_spans([text]),
        ),
        "score": lambda text: moderator.moderate([text]),
    }
    worst_ratio = 0.0
    for pattern in REPEATED_PATTERNS:
        for stage_name, process_text in stages.items():
            short_seconds = measure_min_seconds(process_text, pattern, SHORT_POST_LENGTH)
            time_ratio = measure_min_seconds(process_text, pattern, LONG_POST_LENGTH) / short_seconds
            worst_ratio = max(worst_ratio, time_ratio)
            label = f"{pattern[:10]!a:>14}, {stage_name}"
            print(f"{label}: {short_seconds * 1e3:.1f} ms, and {time_ratio:.1f} times that for the long post")
    print(f"At worst, ten times the length takes {worst_ratio:.1f} times as long")
    raise typer.Exit(worst_ratio > MAX_TIME_RATIO)


if __name__ == "__main__":
    typer.run(main)
