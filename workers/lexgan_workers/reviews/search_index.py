"""Search in the queue's posts. A signature file excludes most of them, and SQL verifies the rest."""

from collections.abc import Collection

import numpy as np

from lexgan_workers.reviews.database import Database
from lexgan_workers.reviews.search import build_search_condition, parse_search_terms
from lexgan_workers.reviews.signature_file import SignatureFile

# A longer text would set nearly every bit of its signature, so it is not hashed.
MAX_HASHED_TEXT_BYTES = 4096
UPDATE_BATCH_SIZE = 2000
# If more than this fraction of a story's posts are candidates, a scan up to its first match is cheaper.
MAX_LOOKUP_FRACTION = 1 / 16

# The posts up to `last_number` have signatures. Those of `removed_posts` have yet to be erased.
_SCHEMA = """
CREATE TABLE search_index_state AS SELECT 0 AS last_number;
CREATE TABLE removed_posts (sequence_number INTEGER);
CREATE TRIGGER log_removed_post AFTER DELETE ON posts
WHEN old.sequence_number <= (SELECT last_number FROM search_index_state) BEGIN
    INSERT INTO removed_posts VALUES (old.sequence_number);
END;
"""
# `reason` and `platform` are hashed between line feeds, so that even a one-letter value has n-grams.
_NEW_POSTS_QUERY = f"""
    SELECT json_array(sequence_number, story_id, iif(
        octet_length(search_text) > {MAX_HASHED_TEXT_BYTES}, '',
        concat(search_text, char(10), reason, char(10), platform, char(10))
    )) FROM posts CROSS JOIN stories USING (story, view)
    WHERE sequence_number > (SELECT last_number FROM search_index_state)
    ORDER BY sequence_number LIMIT {UPDATE_BATCH_SIZE}"""


class SearchIndex:
    """Follows the table `posts` of `database`, whose lock makes it thread safe."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._database.execute_script(_SCHEMA)
        self._signature_file = SignatureFile()

    def update_signatures(self) -> None:
        """Erase the signatures of removed posts, and add those of new posts. Each search also does this."""
        added_count = UPDATE_BATCH_SIZE
        while added_count == UPDATE_BATCH_SIZE:
            with self._database.lock:
                self._erase_removed_posts()
                added_count = self._add_new_posts()

    def find_matches(
        self, story_ids: Collection[int], search_query: str, reason: str | None = None, platform: str = ""
    ) -> dict[int, int]:
        """Return the sequence number of a matching post for each of `story_ids` that has one, by story id.

        A post matches if it has every term of `search_query`, and `reason` and `platform` if they are given.
        """
        if not story_ids:
            return {}
        search = build_search_condition(search_query)
        condition = f"""{search.sql}
            AND (:reason IS NULL OR reason = :reason) AND (:platform = '' OR platform = :platform)"""
        query = f"""
            WITH matches(story_id, post_number) AS MATERIALIZED (
                SELECT story_id, (
                    SELECT sequence_number FROM posts INDEXED BY posts_for_search
                    WHERE posts.story = stories.story AND posts.view = stories.view AND {condition}
                ) FROM json_each(:scanned_story_ids) CROSS JOIN stories ON story_id = value
                UNION ALL
                SELECT value ->> 0, min(sequence_number)
                FROM json_each(:candidates) CROSS JOIN posts ON sequence_number = value ->> 1
                WHERE {condition} GROUP BY value ->> 0
            ) SELECT json_array(story_id, post_number) FROM matches WHERE post_number IS NOT NULL"""
        terms = parse_search_terms(search_query) + [[f"\n{value}\n"] for value in (reason, platform) if value]
        with self._database.lock:
            self.update_signatures()
            scanned_story_ids, candidates = self._plan_search(set(story_ids), terms)
            rows = self._database.select(
                tuple[int, int],
                query,
                scanned_story_ids=scanned_story_ids,
                candidates=candidates,
                reason=reason,
                platform=platform,
                **search.parameters,
            )
        return dict(rows)

    def _plan_search(self, story_ids: set[int], terms: list[list[str]]) -> tuple[list[int], list[list[int]]]:
        """Return those of `story_ids` to scan, and the story id and number of the others' candidate posts."""
        candidate_story_ids, post_numbers = self._signature_file.find_candidates(terms)
        counts = np.column_stack(np.unique(candidate_story_ids, return_counts=True)).tolist()
        counts_by_id = {story_id: count for story_id, count in counts if story_id in story_ids}
        scanned_story_ids = self._database.select(
            int,
            f"""SELECT story_id FROM json_each(:counts) CROSS JOIN stories ON story_id = value ->> 0
            WHERE value ->> 1 > post_count * {MAX_LOOKUP_FRACTION}""",
            counts=list(counts_by_id.items()),
        )
        is_looked_up = np.isin(candidate_story_ids, list(counts_by_id.keys() - scanned_story_ids))
        candidates = np.column_stack([candidate_story_ids[is_looked_up], post_numbers[is_looked_up]])
        return scanned_story_ids, candidates.tolist()

    def _erase_removed_posts(self) -> None:
        if post_numbers := self._database.select(int, "SELECT sequence_number FROM removed_posts"):
            self._signature_file.erase_posts(post_numbers)
            self._database.execute("DELETE FROM removed_posts")

    def _add_new_posts(self) -> int:
        if rows := self._database.select(tuple[int, int, str], _NEW_POSTS_QUERY):
            post_numbers, story_ids, texts = zip(*rows, strict=True)
            self._signature_file.add_posts(post_numbers, story_ids, texts)
            self._database.execute("UPDATE search_index_state SET last_number = :last", last=post_numbers[-1])
        return len(rows)
