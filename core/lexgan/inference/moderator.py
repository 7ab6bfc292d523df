"""The moderation pipeline that the file scanner, the stream processor and Python callers all use."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from lexgan.datasets.claims import Claim
from lexgan.feeds.post import Post
from lexgan.feeds.trusted_authors import TrustedAuthors
from lexgan.inference.overrides import Lesson, VerdictOverrides
from lexgan.inference.scoring import score_texts, validate_post_model
from lexgan.inference.verdict import VERDICT_SCHEMA_VERSION, Score, Verdict
from lexgan.matching.reranker import Reranker
from lexgan.model.artifact import Model
from lexgan.model.inference_session import Device, InferenceSession
from lexgan.model.thresholds import Decision


class Moderator:
    """Runs the anomaly gate, the rumor classifier and the matcher on posts, and explains the flags."""

    def __init__(
        self, model: Model, device: Device = "cpu", reranker_model: str | Path | None = None
    ) -> None:
        validate_post_model(model)
        self.model = model
        self.version = model.version
        self._session = InferenceSession(model.exported_networks, device)
        self._overrides = VerdictOverrides(Reranker(reranker_model) if reranker_model else None)
        self._trusted_authors = TrustedAuthors()

    @classmethod
    def load(
        cls, model: str | Path | None = None, device: Device = "cpu", reranker_model: str | Path | None = None
    ) -> Self:
        """Load the model in the directory `model`, by default the starter model in the package.

        `reranker_model` is a directory or a Hugging Face hub repository with an ONNX sentence encoder, which
        rescores the best matches of claims and lessons.

        Raises:
            ModelError: Either model cannot be loaded, or `model` classifies gene sequences.
        """
        return cls(Model.load(model), device, reranker_model)

    def set_claims(self, claims: Sequence[Claim]) -> None:
        """Match all later posts against `claims`, replacing the previous claims. This is thread-safe."""
        self._overrides.set_claims(claims)

    def remember(self, lessons: Sequence[Lesson]) -> None:
        """Apply `lessons` to all later verdicts, replacing the previous lessons. This is thread-safe."""
        self._overrides.set_lessons(lessons)

    def set_trusted_authors(self, entries: Iterable[str]) -> None:
        """Pass all later posts of these accounts, unless a claim or a lesson flags them.

        Raises:
            ValueError: One of `entries` is not of the form `PLATFORM:ID` or `PLATFORM:@HANDLE`.
        """
        self._trusted_authors = TrustedAuthors(entries)

    def moderate(self, posts: Sequence[Post | str]) -> list[Verdict]:
        """Return one verdict for each of `posts`, in order. The id of a `str` element is its index.

        Raises:
            TypeError: `posts` is not a sequence of `Post` or `str` elements.
        """
        if isinstance(posts, str | Mapping):
            raise TypeError(f"`posts` must be a list, not a {type(posts).__name__}: pass [text]")
        batch = [
            post if isinstance(post, Post) else _create_post(index, post) for index, post in enumerate(posts)
        ]
        return self.decide(batch, self.score([post.text for post in batch]))

    def score(self, texts: Sequence[str]) -> list[Score]:
        """Run the networks on `texts`. A score depends only on its text and the model version."""
        return score_texts(self.model, self._session, texts)

    def decide(
        self, posts: Sequence[Post], scores: Sequence[Score], include_passed: bool = True
    ) -> list[Verdict]:
        """Return the verdicts on `posts`: apply the thresholds to `scores`, then the claims and lessons.

        Without `include_passed`, the verdicts of passed posts are omitted, which saves building most of them.
        Those that passed only because the author is trusted are always returned.
        """
        thresholds = self.model.thresholds
        overrides = self._overrides.find_overrides(posts, scores)
        verdicts = []
        for index, (post, score) in enumerate(zip(posts, scores, strict=True)):
            decision = thresholds.decide(score.rumor, score.anomaly)
            if index in overrides:
                verdict = overrides[index].apply(self._build_verdict(post, score, decision), thresholds.rumor)
            elif include_passed or decision != "passed":
                verdict = self._build_verdict(post, score, decision)
            else:
                continue
            if verdict.decision != "passed":
                verdicts.append(self._apply_trusted_authors(verdict, post, score))
            elif include_passed:
                verdicts.append(verdict)
        return verdicts

    def _apply_trusted_authors(self, verdict: Verdict, post: Post, score: Score) -> Verdict:
        """Return the flagged or anomalous `verdict` as passed, if it is the model's on a trusted author."""
        if verdict.reason in ("claim", "review") or not self._trusted_authors.matches(post):
            return verdict
        return replace(
            verdict, decision="passed", rumor_score=score.rumor, tokens=(), reason=None, trusted=True
        )

    def _build_verdict(self, post: Post, score: Score, decision: Decision) -> Verdict:
        return Verdict(
            schema=VERDICT_SCHEMA_VERSION,
            id=post.id,
            decision=decision,
            rumor_score=None if decision == "anomalous" else score.rumor,
            anomaly_score=score.anomaly,
            text=post.text,
            tokens=score.tokens,
            story=score.story,
            model=self.version,
            reason="classifier" if decision == "flagged" else None,
            source=post.source,
            fields=post.fields,
            platform=post.platform,
            author=post.author,
            author_id=post.author_id,
            created_at=post.created_at,
            url=post.url,
        )


def _create_post(index: int, text: object) -> Post:
    if not isinstance(text, str):
        raise TypeError(f"post {index} is a {type(text).__name__}: pass a str or a Post(id, text)")
    return Post(str(index), text)
