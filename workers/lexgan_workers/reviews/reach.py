"""The reach of a confirmation: the recent posts outside the queue that it would flag."""

import time
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from lexgan.array_types import Float64Array
from lexgan.feeds.post import Post
from lexgan.matching.entries import EntryEncoder, EntryGroup
from lexgan.matching.lexicon import load_lexicon
from lexgan.matching.matcher import Matcher
from lexgan.text.normalization import normalize_texts
from lexgan.text.ragged_array import RaggedArray
from lexgan.text.story_key import compute_story_keys
from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.kafka.topic_reader import open_topic_reader
from lexgan_workers.reviews.queue import ReviewQueue
from lexgan_workers.settings import Settings
from lexgan_workers.storage.deletions import PostReference, parse_post_time
from lexgan_workers.stream.recent_posts import read_recent_posts

SAMPLE_RECORD_COUNT = 10_000
MAX_SAMPLED_TEXT_LENGTH = 5000
# The delay between two samples is this many times the CPU time of one, and at least the minimum.
REFRESH_DELAY_FACTOR = 50
MIN_REFRESH_DELAY_SECONDS = 1
MIN_BROAD_MATCH_COUNT = 10
# A match is unrelated if less than this fraction of its IDF is in the terms of the confirmed stories and of
# their flagged matches.
MIN_RELATED_COVERAGE = 0.5
MAX_EXAMPLE_COUNT = 5


class ReachExample(Struct):
    id: str
    text: str


class Reach(Struct):
    """Of `sampled` recent posts, a confirmation would flag `matched` that are not flagged now.

    `unrelated` of those are mostly about something else. If `broad`, they are many, and a moderator should
    see the `examples`, which are the least related, before confirming.
    """

    sampled: int
    matched: int
    unrelated: int
    broad: bool
    examples: list[ReachExample]


class _Sample(NamedTuple):
    """Each field has one element or row for each post."""

    references: list[PostReference]
    texts: list[str]
    story_keys: list[str]
    terms: RaggedArray


class ReachEstimator(RetryingThread):
    """Keeps a sample of the input topic's newest posts, without those that have been deleted."""

    def __init__(self, settings: Settings, queue: ReviewQueue) -> None:
        super().__init__("reach")
        self._settings = settings
        self._queue = queue
        self._sample = _create_sample([], [])

    def estimate_reach(self, story_keys: Sequence[str]) -> Reach:
        """Return the reach of confirming all of the queue's `story_keys`."""
        sample = self._sample
        summaries = self._queue.get_story_summaries(story_keys)
        reviewed_texts = [summary.verdict.text for summary in summaries.values()]
        indices = _find_matches(sample, reviewed_texts)
        deleted_flags = self._queue.deletion_history.match_posts([sample.references[i] for i in indices])
        indices = [index for index, is_deleted in zip(indices, deleted_flags, strict=True) if not is_deleted]
        flagged_keys = self._queue.filter_flagged_stories({sample.story_keys[index] for index in indices})
        return _summarize_matches(sample, reviewed_texts, indices, flagged_keys)

    def run_until_stopped(self) -> None:
        sampled_end_offsets = None
        next_sample_time = 0.0
        with open_topic_reader(self._settings, replace_corrupt_batches=True) as reader:
            while True:
                _, end_offsets = reader.get_offset_range(self._settings.input_topic)
                if end_offsets != sampled_end_offsets and time.monotonic() >= next_sample_time:
                    started_at = time.thread_time()
                    batches = read_recent_posts(self._settings, reader, SAMPLE_RECORD_COUNT)
                    self._replace_sample([post for batch in batches for post in batch])
                    sampled_end_offsets = end_offsets
                    delay_seconds = REFRESH_DELAY_FACTOR * (time.thread_time() - started_at)
                    next_sample_time = time.monotonic() + delay_seconds
                self._remove_deleted_posts()
                if self.stop_requested.wait(MIN_REFRESH_DELAY_SECONDS):
                    return

    def _replace_sample(self, posts: list[Post]) -> None:
        references = [
            PostReference(post.id, post.platform, post.author_id, parse_post_time(post.created_at))
            for post in posts
        ]
        self._sample = _create_sample(references, [post.text[:MAX_SAMPLED_TEXT_LENGTH] for post in posts])

    def _remove_deleted_posts(self) -> None:
        references, texts, story_keys, terms = self._sample
        is_kept = ~np.array(self._queue.deletion_history.match_posts(references), np.bool_)
        if not is_kept.all():
            self._sample = _Sample(
                list(compress(references, is_kept)),
                list(compress(texts, is_kept)),
                list(compress(story_keys, is_kept)),
                terms[np.flatnonzero(is_kept)].to_contiguous(),
            )


def _create_sample(references: list[PostReference], texts: list[str]) -> _Sample:
    story_keys = compute_story_keys(texts, normalize_texts(texts))
    return _Sample(references, texts, story_keys, load_lexicon().encode(texts))


def _find_matches(sample: _Sample, reviewed_texts: list[str]) -> list[int]:
    """Return the indices of the sampled posts that the matcher finds to repeat one of `reviewed_texts`."""
    group = EntryGroup(EntryEncoder().encode([(text, None) for text in reviewed_texts]))
    # Only a repost, or a post that shares a term, can match.
    has_shared_term = sample.terms.count_per_row(np.isin(sample.terms.values, group.terms.values)) > 0
    is_repost = np.array([story_key in group.index_by_story for story_key in sample.story_keys], np.bool_)
    indices = np.flatnonzero(has_shared_term | is_repost).tolist()
    if not indices:
        return []
    [matches] = Matcher([group]).find_matches(
        [sample.texts[index] for index in indices], [sample.story_keys[index] for index in indices]
    )
    return [indices[match_index] for match_index in sorted(matches)]


def _summarize_matches(
    sample: _Sample, reviewed_texts: list[str], indices: list[int], flagged_keys: set[str]
) -> Reach:
    """`indices` are the sampled posts that match `reviewed_texts`, including those of `flagged_keys`."""
    flagged_texts = [sample.texts[index] for index in indices if sample.story_keys[index] in flagged_keys]
    new_indices = [index for index in indices if sample.story_keys[index] not in flagged_keys]
    coverages = _compute_coverages([sample.texts[i] for i in new_indices], reviewed_texts + flagged_texts)
    unrelated_count = int((coverages < MIN_RELATED_COVERAGE).sum())
    sorted_indices = [new_indices[position] for position in coverages.argsort(stable=True)]
    distinct_indices = list({sample.story_keys[index]: index for index in sorted_indices}.values())
    examples = [
        ReachExample(sample.references[index].id, sample.texts[index])
        for index in distinct_indices[:MAX_EXAMPLE_COUNT]
    ]
    is_broad = unrelated_count >= MIN_BROAD_MATCH_COUNT
    return Reach(len(sample.texts), len(new_indices), unrelated_count, is_broad, examples)


def _compute_coverages(texts: list[str], reference_texts: list[str]) -> Float64Array:
    """Return the fraction of each text's IDF that `reference_texts` share, or 1 if it has no term."""
    lexicon = load_lexicon()
    rows = lexicon.encode(texts)
    text_indices = np.repeat(np.arange(len(texts)), rows.lengths)
    idf_values = lexicon.idf.take(rows.values, mode="clip")  # The last row is an unknown stem's.
    is_uncovered = ~np.isin(rows.values, lexicon.encode(reference_texts).values)
    total_idf = np.bincount(text_indices, idf_values, len(texts))
    uncovered_idf = np.bincount(text_indices, idf_values * is_uncovered, len(texts))
    return 1 - uncovered_idf / np.maximum(total_idf, 1.0)
