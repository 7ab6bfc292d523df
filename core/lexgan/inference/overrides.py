"""Applies fact-checked claims and moderators' reviews to verdicts."""

import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from lexgan.datasets.claims import Claim, is_true_rating
from lexgan.feeds.post import Post
from lexgan.inference.rounding import SCORE_DECIMALS, SCORE_RESOLUTION
from lexgan.inference.verdict import ClaimMatch, Match, Score, Verdict, Word
from lexgan.matching.entries import Entry, EntryEncoder, EntryGroup
from lexgan.matching.matcher import EntryMatch, Matcher
from lexgan.matching.matching_words import find_matching_words
from lexgan.matching.reranker import Reranker


class Lesson(NamedTuple):
    """A reviewed post and its label. A verdict that it applies to reports `name` as `feedback.lesson`.

    If the post's text has been deleted, `text` is empty and the lesson applies to the story `story_key`.
    """

    name: str
    text: str
    rumor: bool
    story_key: str = ""


class _ClaimSet:
    """The claims and their entries, in the same order."""

    def __init__(self, claims: Sequence[Claim], encoder: EntryEncoder) -> None:
        is_true_by_rating = {rating: is_true_rating(rating) for rating in {claim.rating for claim in claims}}
        true_claims = [claim for claim in claims if is_true_by_rating[claim.rating]]
        self.claims = true_claims + [claim for claim in claims if not is_true_by_rating[claim.rating]]
        entries = encoder.encode([(claim.text, claim.title) for claim in self.claims])
        self.group = EntryGroup(entries, non_rumor_count=len(true_claims))


class _ReviewSet:
    """The name and the entry of the last lesson on each story, in the same order."""

    def __init__(self, lessons: Sequence[Lesson], encoder: EntryEncoder) -> None:
        text_entries = encoder.encode([(lesson.text, None) for lesson in lessons])
        entries = [
            entry if lesson.text else replace(entry, story_key=lesson.story_key)
            for lesson, entry in zip(lessons, text_entries, strict=True)
        ]
        last_indices = {entry.story_key: index for index, entry in enumerate(entries)}.values()
        dismissed_indices = [index for index in last_indices if not lessons[index].rumor]
        indices = dismissed_indices + [index for index in last_indices if lessons[index].rumor]
        self.names = [lessons[index].name for index in indices]
        self.group = EntryGroup([entries[index] for index in indices], non_rumor_count=len(dismissed_indices))


class _Snapshot(NamedTuple):
    claims: _ClaimSet
    reviews: _ReviewSet
    matcher: Matcher


class _MatchContext(NamedTuple):
    """What one batch's overrides share. `find_words` is cached, because a story's reposts repeat a text."""

    claims: _ClaimSet
    reviews: _ReviewSet
    find_words: Callable[[str, Entry], tuple[Word, ...]]


class Override(NamedTuple):
    """The claim and the lesson that one post matches. At least one is not None."""

    context: _MatchContext
    claim_match: EntryMatch | None
    review_match: EntryMatch | None

    def apply(self, verdict: Verdict, rumor_threshold: float) -> Verdict:
        """Return the post's verdict, given the `verdict` of the model alone."""
        context, claim_match, review_match = self
        if claim_match and not claim_match.is_rumor:
            claim_match = None
        if review_match and not review_match.is_rumor:
            if review_match.entry.story_key == verdict.story:
                if verdict.decision == "flagged" or claim_match:
                    return _apply_dismissal(verdict, _build_feedback(verdict, context, review_match))
                return verdict
            review_match = None
        if claim_match or review_match:
            return _flag_verdict(verdict, context, claim_match, review_match, rumor_threshold)
        return verdict


class VerdictOverrides:
    """The current claims and lessons. It is thread safe, and an update never blocks `find_overrides`."""

    def __init__(self, reranker: Reranker | None) -> None:
        self._reranker = reranker
        self._update_lock = threading.Lock()
        self._claim_encoder = EntryEncoder()
        self._lesson_encoder = EntryEncoder()
        self._claims = _ClaimSet([], self._claim_encoder)
        self._reviews = _ReviewSet([], self._lesson_encoder)
        self._snapshot: _Snapshot | None = None

    def set_claims(self, claims: Sequence[Claim]) -> None:
        with self._update_lock:
            self._claims = _ClaimSet(claims, self._claim_encoder)
            self._update_snapshot()

    def set_lessons(self, lessons: Sequence[Lesson]) -> None:
        with self._update_lock:
            self._reviews = _ReviewSet(lessons, self._lesson_encoder)
            self._update_snapshot()

    def find_overrides(self, posts: Sequence[Post], scores: Sequence[Score]) -> dict[int, Override]:
        """Return the override of each of `posts` that matches a claim or a lesson, by the post's index."""
        snapshot = self._snapshot  # Read once, because another thread may replace it.
        if not snapshot:
            return {}
        claim_matches, review_matches = snapshot.matcher.find_matches(
            [post.text for post in posts], [score.story for score in scores]
        )
        context = _MatchContext(snapshot.claims, snapshot.reviews, cache(_find_words))
        return {
            index: Override(context, claim_matches.get(index), review_matches.get(index))
            for index in claim_matches.keys() | review_matches.keys()
        }

    def _update_snapshot(self) -> None:
        groups = [self._claims.group, self._reviews.group]
        if any(group.entries for group in groups):
            self._snapshot = _Snapshot(self._claims, self._reviews, Matcher(groups, self._reranker))
        else:
            self._snapshot = None


def _apply_dismissal(verdict: Verdict, feedback: Match) -> Verdict:
    """Return the verdict on a repost of a dismissed post. The gate's decision stands."""
    if verdict.decision == "anomalous":
        return verdict
    return replace(
        verdict,
        decision="passed",
        rumor_score=0.0 if verdict.decision == "flagged" else verdict.rumor_score,
        tokens=(),
        reason=None,
        feedback=feedback,
    )


def _flag_verdict(
    verdict: Verdict,
    context: _MatchContext,
    claim_match: EntryMatch | None,
    review_match: EntryMatch | None,
    rumor_threshold: float,
) -> Verdict:
    """Return `verdict` flagged for its matches. A claim is the reason, unless the story is confirmed."""
    cited_claim = feedback = None
    if claim_match:
        claim = context.claims.claims[claim_match.entry_index]
        words = context.find_words(verdict.text, claim_match.entry)
        score = round(claim_match.score, SCORE_DECIMALS)
        cited_claim = ClaimMatch(claim.id, claim.text, claim.url, claim.rating, score, words)
    if review_match:
        feedback = _build_feedback(verdict, context, review_match)
    is_confirmed = review_match and review_match.entry.story_key == verdict.story

    rumor_score = verdict.rumor_score
    if verdict.decision == "passed":
        match_score = max(match.score for match in (claim_match, review_match) if match)
        excess = max((1 - rumor_threshold) * match_score, SCORE_RESOLUTION)
        rumor_score = round(min(rumor_threshold + excess, 1), SCORE_DECIMALS)
    return replace(
        verdict,
        decision="flagged",
        rumor_score=rumor_score,
        reason="claim" if cited_claim and not is_confirmed else "review",
        claim=cited_claim,
        feedback=feedback,
    )


def _build_feedback(verdict: Verdict, context: _MatchContext, match: EntryMatch) -> Match:
    return Match(context.reviews.names[match.entry_index], context.find_words(verdict.text, match.entry))


def _find_words(text: str, entry: Entry) -> tuple[Word, ...]:
    return tuple(Word(word[0], *word.span()) for word in find_matching_words(text, entry))
