"""The names of a stream's counters, which are public: they appear in `/healthz`, the log and the metrics."""

# Each counts the posts with that decision. Together they are the metric `lexgan_posts_total`.
DECISION_COUNTER_NAMES = ("flagged", "anomalous", "passed")

# Every counter in reporting order, with the help text of its metric `lexgan_NAME_total` if it has one.
_METRIC_DESCRIPTION_BY_COUNTER: dict[str, str | None] = {
    "records": "Input records",
    "decoded": None,  # Records that contain at least one post.
    "skipped": None,  # Records that contain no text, including deletions.
    "dead": "Records sent to the dead-letter topic",
    "deleted": "Delete notices",
    "expired": "Offsets that the broker deleted before they were read",
    "posts": None,  # The sum of the decision counters.
    **dict.fromkeys(DECISION_COUNTER_NAMES),
    "trusted": "Posts that passed only because of `trusted_authors`",
    "audited": "Passed posts in the audit sample",
    "cache_hits": "Distinct texts in a batch whose score came from Redis",
    "interruptions": "Times that a replica reconnected and resumed from its last commit",
    "aborted": "Batches whose transaction failed, and that were reprocessed",
}

COUNTER_NAMES = tuple(_METRIC_DESCRIPTION_BY_COUNTER)
METRIC_COUNTER_DESCRIPTIONS = {
    name: description for name, description in _METRIC_DESCRIPTION_BY_COUNTER.items() if description
}
