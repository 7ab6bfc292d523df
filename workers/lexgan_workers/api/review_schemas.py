"""The bodies and queries of the review routes. As in `schemas`, a docstring uses the JSON keys."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct, field

from lexgan.feeds.metadata import MAX_NAME_LENGTH, MAX_URL_LENGTH
from lexgan.inference.verdict import Reason, Verdict
from lexgan_workers.formats.feedback_record import Label
from lexgan_workers.formats.review_event import Action, View
from lexgan_workers.reviews.history_entries import HistoryEntry
from lexgan_workers.reviews.queue_pages import PAGE_SIZE, QueuePage, StoryState
from lexgan_workers.reviews.writer import SkippedStory

MAX_LIST_LENGTH = 1000

PostId = Annotated[str, Meta(min_length=1, max_length=1000)] | int
Name = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]
ShortString = Annotated[str, Meta(max_length=200)]
Note = Annotated[str, Meta(max_length=2000)]
SearchQuery = Annotated[str, Meta(max_length=MAX_URL_LENGTH)]
RequestId = Annotated[str, Meta(min_length=1, max_length=200)]
Keys = Annotated[list[ShortString], Meta(max_length=MAX_LIST_LENGTH)]
Offset = Annotated[int, Meta(ge=0, le=2**31)]
PostLimit = Annotated[int, Meta(ge=1, le=200)]


class SessionResponse(Struct):
    user: str


class FeedbackRequest(Struct):
    """A null `label` retracts reviews of the post. `model` is the version whose verdict was reviewed.

    `platform` and `author_id` are the verdict's. They let a deletion find the text. A request that repeats
    a `request_id` records nothing new.
    """

    id: PostId
    label: Label | None
    text: str = ""
    model: ShortString | None = None
    platform: Name | None = None
    author_id: Name | int | None = None
    note: Note | None = None
    request_id: RequestId | None = None


class QueueRequest(Struct):
    """`seat` is a session id that distinguishes users of one token. `story` is the story key to lease.

    With `snapshot`, the page starts at `offset` in that order, and has that snapshot's filters.
    """

    session_id: ShortString = field(default="", name="seat")
    view: View = "flagged"
    search_query: SearchQuery = field(default="", name="search")
    story_key: ShortString | None = field(default=None, name="story")
    reason: Reason | None = None
    platform: Name | None = None
    snapshot_id: ShortString | None = field(default=None, name="snapshot")
    offset: Offset = 0


class QueueResponse(Struct):
    """`reviewer` is the token's user name, `model` the live version, and `hand` a page of the queue."""

    reviewer: str
    model: str
    page: QueuePage = field(name="hand")


class SyncRequest(Struct):
    """`story` is the story key to lease, and `stories` are the keys on the screen."""

    session_id: ShortString = field(default="", name="seat")
    snapshot_id: ShortString | None = field(default=None, name="snapshot")
    story_key: ShortString | None = field(default=None, name="story")
    story_keys: Keys = field(default_factory=list, name="stories")


class SyncResponse(Struct):
    """`new` counts the matching rows since the snapshot. `kafka` is whether the brokers respond."""

    leased_story_key: str | None = field(name="held")
    new_row_count: int | None = field(name="new")
    pending_counts: dict[str, int] = field(name="waiting")
    evicted_count: int = field(name="let_go")
    model: str
    is_kafka_reachable: bool = field(name="kafka")
    story_states: dict[str, StoryState] = field(name="stories")


class ReviewRequest(Struct):
    """A reviewed story is skipped, unless `replace`. Repeating a `request_id` records nothing new."""

    request_id: RequestId
    story_keys: Keys = field(name="stories")
    label: Label
    note: Note | None = None
    replace_reviews: bool = field(default=False, name="replace")


class UndoRequest(Struct):
    """`reviews` are the `event_id` values of the reviews to retract."""

    review_ids: Keys = field(name="reviews")
    note: Note | None = None


class Review(HistoryEntry, kw_only=True):
    """An entry of the history. `text` and `flagged_posts` come from the queue's current posts."""

    text: str | None
    flagged_post_count: int = field(name="flagged_posts")


class ReviewResponse(Struct):
    reviews: list[Review]
    skipped: list[SkippedStory]


class HistoryQuery(Struct, forbid_unknown_fields=True):
    reviewer: Name | None = None
    action: Action | None = None
    label: Label | None = None
    is_retracted: bool | None = field(default=None, name="retracted")
    story_key: ShortString | None = field(default=None, name="story")
    search_query: SearchQuery = field(default="", name="search")
    since: datetime | None = None
    until: datetime | None = None
    cursor: ShortString | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_LIST_LENGTH)] = PAGE_SIZE


class HistoryResponse(Struct):
    """`next` is the `cursor` of the next page."""

    reviews: list[Review]
    next_cursor: str | None = field(name="next")


class StoryQuery(Struct, forbid_unknown_fields=True):
    offset: Offset = 0
    limit: PostLimit = PAGE_SIZE


class FlaggedPostsQuery(StoryQuery):
    review_id: ShortString | None = field(default=None, name="review")
    claim_id: str | None = field(default=None, name="claim")


class PostsResponse(Struct):
    """A page of `total` posts. `next` is the `offset` of the next page."""

    post_count: int = field(name="total")
    posts: list[Verdict]
    next_offset: int | None = field(name="next")


class StoryResponse(PostsResponse):
    """A page of a story's `total` posts, and its newest reviews. `next` is the `offset` of the next page."""

    story: str
    reviews: list[Review]


class ReachRequest(Struct):
    story_keys: Keys = field(name="stories")
