"""The review queue's tables. Triggers keep `stories` consistent with `posts`."""

import math
from typing import NamedTuple
from zlib import crc32

import msgspec

from lexgan.feeds.metadata import normalize_platform
from lexgan.inference.verdict import Verdict
from lexgan_workers.formats.review_event import View
from lexgan_workers.reviews.search import build_search_text
from lexgan_workers.storage.deletions import (
    PostReference,
    get_account_id,
    parse_post_time,
)

_REVIEW_EXPIRY = (
    "(SELECT coalesce(max(expires_at), 0) FROM events WHERE story = new.story AND is_active = TRUE)"
)
# Offsets order a partition's input records, and timestamps order the others. In a tie, a flag prevails.
_IS_EARLIER_DELIVERY = """iif(
    source_partition = new.source_partition, source_offset <= new.source_offset,
    (input_at, view IN ('flagged', 'anomalous'), published_at)
        <= (new.input_at, new.view IN ('flagged', 'anomalous'), new.published_at)
)"""

# Times are Unix times. `shown_at` is the last time that a story was on a moderator's screen, and
# `reviewed_until` comes from the history's `events`. Stories with one `group_id` are rewordings.
# `input_at`, `source_partition` and `source_offset` describe the input record of a post's latest delivery.
# `posts_for_search` covers the filters, so that a search reads no verdict.
SCHEMA = f"""
CREATE TABLE posts (
    sequence_number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT, platform TEXT, author_id TEXT, posted_at REAL, published_at REAL, input_at REAL,
    source_partition INTEGER, source_offset INTEGER, text_hash INTEGER, story TEXT, view TEXT, score REAL,
    model TEXT, reason TEXT, lesson TEXT, claim_id TEXT, search_text TEXT, verdict TEXT,
    UNIQUE (id, platform)
);
CREATE INDEX posts_by_story ON posts (story);
CREATE INDEX posts_for_search ON posts (story, view, score, reason, platform, search_text);
CREATE INDEX posts_by_author ON posts (author_id) WHERE author_id IS NOT NULL;
CREATE INDEX posts_by_lesson ON posts (lesson, published_at) WHERE lesson IS NOT NULL;
CREATE INDEX posts_by_claim ON posts (claim_id, published_at) WHERE claim_id IS NOT NULL;

CREATE TABLE stories (
    story_id INTEGER PRIMARY KEY AUTOINCREMENT,
    story TEXT, view TEXT, post_count INTEGER, max_score REAL, flagged_at REAL, last_published_at REAL,
    shown_at REAL DEFAULT 0, reviewed_until INTEGER, group_id INTEGER,
    priority REAL AS (
        iif(view = 'audit', compute_audit_priority(story, post_count), max_score * (1 + ln(post_count)))
    ) STORED,
    UNIQUE (story, view)
);
CREATE INDEX stories_for_backlog ON stories (view, reviewed_until, flagged_at);
CREATE INDEX stories_by_group ON stories (group_id) WHERE group_id IS NOT NULL;
CREATE VIEW pending_stories AS
SELECT * FROM stories WHERE view != 'unlisted' AND reviewed_until <= unixepoch();
CREATE TRIGGER apply_review AFTER INSERT ON events WHEN new.is_active BEGIN
    UPDATE stories SET reviewed_until = max(reviewed_until, new.expires_at) WHERE story = new.story;
END;
CREATE TRIGGER apply_retraction AFTER UPDATE OF is_active ON events BEGIN
    UPDATE stories SET reviewed_until = {_REVIEW_EXPIRY} WHERE story = new.story;
END;

-- A later version replaces a post, and any other insertion is a repeated delivery. An unlisted verdict
-- never replaces a listed one with the same text. A later delivery of the same text advances the post's
-- position, so that an edit between the two, which a rebuild may read last, doesn't replace it.
CREATE TRIGGER supersede_post BEFORE INSERT ON posts
WHEN EXISTS (SELECT 1 FROM posts WHERE id = new.id AND platform = new.platform) BEGIN
    DELETE FROM posts WHERE id = new.id AND platform = new.platform AND CASE
        WHEN text_hash = new.text_hash AND 'unlisted' IN (view, new.view) THEN new.view != 'unlisted'
        WHEN (text_hash, view, model) = (new.text_hash, new.view, new.model) THEN FALSE
        ELSE {_IS_EARLIER_DELIVERY}
    END;
    UPDATE posts SET (source_partition, source_offset, input_at)
        = (new.source_partition, new.source_offset, new.input_at)
    WHERE id = new.id AND platform = new.platform AND text_hash = new.text_hash AND {_IS_EARLIER_DELIVERY};
END;
CREATE TRIGGER count_post AFTER INSERT ON posts BEGIN
    INSERT INTO stories (story, view, post_count, max_score, flagged_at, last_published_at, reviewed_until)
    VALUES (new.story, new.view, 1, new.score, new.published_at, new.published_at, {_REVIEW_EXPIRY})
    ON CONFLICT (story, view) DO UPDATE SET
        post_count = post_count + 1,
        max_score = max(max_score, new.score),
        flagged_at = min(flagged_at, new.published_at),
        last_published_at = max(last_published_at, new.published_at);
END;
CREATE TRIGGER uncount_post AFTER DELETE ON posts
WHEN EXISTS (SELECT 1 FROM stories WHERE story = old.story AND view = old.view) BEGIN
    DELETE FROM stories WHERE story = old.story AND view = old.view AND post_count = 1;
    UPDATE stories SET
        post_count = post_count - 1,
        max_score = (SELECT max(score) FROM posts WHERE story = old.story AND view = old.view)
    WHERE story = old.story AND view = old.view;
END;
CREATE TRIGGER delete_story_posts AFTER DELETE ON stories BEGIN
    DELETE FROM posts WHERE story = old.story AND view = old.view;
END;
"""
POST_COLUMNS = """posts (
    id, platform, author_id, posted_at, published_at, input_at, source_partition, source_offset,
    text_hash, story, view, score, model, reason, lesson, claim_id, search_text, verdict
)"""
# The clauses of a subquery for the posts of `stories`' current row, oldest first if ` ASC` is appended.
STORY_POSTS = """
    FROM posts INDEXED BY posts_by_story WHERE posts.story = stories.story AND posts.view = stories.view
    ORDER BY sequence_number"""


class QueuedVerdict(NamedTuple):
    """A verdict, with the view that lists it, and the Unix times of its record and of its input record."""

    verdict: Verdict
    published_at: float
    view: View
    input_at: float = math.inf  # It is unknown, or wrong, if it exceeds `published_at`.

    def get_post_reference(self) -> PostReference:
        verdict = self.verdict
        return PostReference(
            verdict.id,
            verdict.platform,
            get_account_id(verdict.id, verdict.author_id),
            min(parse_post_time(verdict.created_at), self.published_at),
        )


def build_post_row(entry: QueuedVerdict, post: PostReference) -> tuple[object, ...]:
    """Return the values of `POST_COLUMNS`."""
    verdict = entry.verdict
    return (
        post.id,
        normalize_platform(post.platform),
        post.author_id,
        post.posted_at,
        entry.published_at,
        min(entry.input_at, entry.published_at),
        verdict.source and verdict.source.partition,
        verdict.source and verdict.source.offset,
        crc32(verdict.text.encode()),
        verdict.story,
        entry.view,
        get_ranking_score(verdict),
        verdict.model,
        verdict.reason or ("classifier" if verdict.decision == "flagged" else None),
        verdict.feedback.lesson if verdict.feedback and verdict.decision == "flagged" else None,
        verdict.claim and verdict.claim.id,
        build_search_text(verdict.id, verdict.author, verdict.author_id, verdict.url, verdict.text),
        msgspec.json.encode(verdict).decode(),
    )


def get_ranking_score(verdict: Verdict) -> float:
    """Return the score of the reason for the decision. A claim's match may have a low or no `rumor_score`."""
    if verdict.decision == "anomalous":
        return verdict.anomaly_score
    scores = (verdict.rumor_score, verdict.claim.score if verdict.claim else None)
    return max((score for score in scores if score is not None), default=1.0)
