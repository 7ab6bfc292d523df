"""The body of `GET /v1/stats`. Each docstring is a description in the OpenAPI document."""

from datetime import datetime

from msgspec import Struct

from lexgan_workers.stats.estimation import Estimate


class Precision(Struct, frozen=True):
    """A set of flags. `precision` is the rumor fraction of its posts, and `story_precision` of its stories.

    `confirmed`, `dismissed` and `unreviewed` count stories. `spot_checks` are the keys of randomly chosen
    unreviewed stories: reviews of those narrow the intervals fastest.
    """

    posts: int
    confirmed: int
    dismissed: int
    unreviewed: int
    precision: Estimate
    story_precision: Estimate
    spot_checks: list[str]


class Audit(Struct, frozen=True):
    """The sample of passed posts: its `posts` represent `represented_posts`. The others count stories."""

    posts: int
    represented_posts: int
    confirmed: int
    dismissed: int
    unreviewed: int


class ReviewTimeBucket(Struct, frozen=True):
    """The reviews above the previous bucket's `max_seconds`, up to this one's. The last has null."""

    max_seconds: int | None
    reviews: int


class ReviewTimes(Struct, frozen=True):
    """The time from a story's first flag to its review."""

    reviews: int
    median_seconds: float | None
    p90_seconds: float | None
    histogram: list[ReviewTimeBucket]


class Backlog(Struct, frozen=True):
    """The unreviewed stories of one view of the queue."""

    stories: int
    oldest_seconds: float | None


class MatchedClaim(Struct, frozen=True):
    """A claim and the flagged posts that cite it. `confirmed` and `dismissed` count their stories."""

    id: str
    text: str
    url: str | None
    rating: str | None
    posts: int
    stories: int
    confirmed: int
    dismissed: int


class SpreadingStory(Struct, frozen=True):
    """A story among all posts. `posts_by_minute` is oldest first, and `posts` is its sum.

    `id`, `text` and `decision` are those of a recent post, or null if none can be read or all are deleted.
    `review` is `confirmed`, `dismissed` or null.
    """

    story: str
    posts_per_minute: float
    posts: int
    posts_by_minute: list[int]
    id: str | None
    text: str | None
    decision: str | None
    review: str | None


class LedgerStats(Struct, frozen=True):
    """The statistics of the posts that were flagged or sampled since `since`."""

    since: datetime
    flags: Precision | None
    by_reason: dict[str, Precision]
    by_model: dict[str, Precision]
    recall: Estimate | None
    audit: Audit
    time_to_review: ReviewTimes
    claims: list[MatchedClaim]


class StatsReport(LedgerStats, frozen=True):
    """The statistics at the time `at`, of the posts that were flagged or sampled since `since`.

    `flags` is null without flags, and `recall` without a sample. `by_model` has the classifier's flags only.
    """

    at: datetime
    backlog: dict[str, Backlog]
    spreading: list[SpreadingStory]
