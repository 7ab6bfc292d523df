"""Assigns the queue's stories to groups of rewordings."""

from lexgan.matching.rewording_groups import RewordingGrouper, ScoredText
from lexgan_workers.reviews.database import Database
from lexgan_workers.reviews.queue_schema import STORY_POSTS

# The audit view is a random sample, which grouping would bias.
GROUPED_VIEWS = ("flagged", "anomalous")
_FIRST_TEXT = f"(SELECT verdict ->> 'text' {STORY_POSTS} ASC LIMIT 1)"


class QueueGrouper:
    """Sets `group_id` in the table `stories`. Only one thread may use it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._groupers = {view: RewordingGrouper() for view in GROUPED_VIEWS}

    def group_stories(self, max_count: int) -> int:
        """Group up to `max_count` new stories of each view, highest priority first. Return their number."""
        query = f"""
            SELECT json_array(story_id, json_array({_FIRST_TEXT}, max_score)) FROM (
                SELECT * FROM stories WHERE view = :view AND group_id IS NULL
                ORDER BY priority DESC LIMIT :limit
            ) AS stories"""
        story_count = 0
        for view, grouper in self._groupers.items():
            rows = self._database.select(tuple[int, ScoredText], query, view=view, limit=max_count)
            texts_by_id = dict(rows)
            story_count += len(texts_by_id)
            if texts_by_id:
                self._database.execute(
                    "UPDATE stories SET group_id = value ->> 1 FROM json_each(:pairs) "
                    "WHERE story_id = value ->> 0",
                    pairs=list(grouper.assign_groups(texts_by_id).items()),
                )
        return story_count
