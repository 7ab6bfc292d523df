"""The result types: the score of a text and the verdict on a post."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from lexgan.feeds.post import Source
from lexgan.model.thresholds import Decision

VERDICT_SCHEMA_VERSION = 1

Reason = Literal["classifier", "claim", "review"]


class Token(Struct, frozen=True, gc=False):
    """A word in the explanation of a flagged post, located at `[start:end]` in the post's text.

    `evidence` is the decrease in the rumor logit when the word is deleted.
    `suspicion` is D_explain's probability that the word replaced an original word.
    """

    text: str
    start: int
    end: int
    evidence: float
    suspicion: float


class Word(Struct, frozen=True, gc=False):
    """A word located at `[start:end]` in the post's text."""

    text: str
    start: int
    end: int


class Match(Struct, frozen=True, gc=False):
    """The name of the lesson that applies to a post, and the post's words that match it."""

    lesson: str
    words: tuple[Word, ...]


class ClaimMatch(Struct, frozen=True, gc=False):
    """The claim that a post repeats. `score` is from 0.5 to 1, and `words` are the post's matching words."""

    id: str
    text: str
    url: str | None
    rating: str | None
    score: float
    words: tuple[Word, ...]


class Score(Struct, frozen=True, gc=False, array_like=True):
    """The model's output for one text. It is cacheable: it depends only on the text and the model."""

    rumor: float
    anomaly: float
    story: str
    tokens: tuple[Token, ...] = ()


class Verdict(Struct, frozen=True, gc=False, kw_only=True, omit_defaults=True):
    """The result for one post. `msgspec.json.encode` gives the form that is written to files and to Kafka."""

    schema: int
    id: str
    decision: Decision
    rumor_score: float | None
    anomaly_score: float
    text: str
    tokens: tuple[Token, ...]
    story: str
    model: str
    reason: Reason | None = None
    claim: ClaimMatch | None = None
    feedback: Match | None = None
    trusted: bool = False
    source: Source | None = None
    fields: dict[str, Any] | None = None
    platform: str | None = None
    author: str | None = None
    author_id: str | None = None
    created_at: str | None = None
    url: str | None = None


def count_decisions(verdicts: Sequence[Verdict], post_count: int) -> Counter[str]:
    """Count the decisions on `post_count` posts. Those that have none of `verdicts` have passed."""
    counts: Counter[str] = Counter([verdict.decision for verdict in verdicts])
    return counts + Counter(passed=post_count - len(verdicts))
