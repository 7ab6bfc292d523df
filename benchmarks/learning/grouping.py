"""Measures how many rows the grouping of rewordings saves on PHEME's flags, and how often it mixes labels.

python -m benchmarks.learning.grouping DATA
"""

import json
from collections import defaultdict
from pathlib import Path

import typer

from benchmarks.harness.experiments import format_markdown_table
from lexgan import Moderator
from lexgan.feeds.post import Post
from lexgan.inference.verdict import Verdict
from lexgan.matching.rewording_groups import RewordingGrouper, ScoredText

# The grouper's thresholds were chosen on these events.
VALIDATION_EVENTS = {"germanwings-crash", "ottawashooting"}
COLUMN_NAMES = ("Events", "Flags", "Stories", "Rows", "Rows saved", "Groups", "Mixed groups", "Mixed rows")


def measure_grouping(verdicts: list[Verdict], labels_by_id: dict[str, str]) -> list[str]:
    """Return the cells after the first. A group is a row with several stories, which arrive in order."""
    verdicts_by_story = defaultdict(list)
    for verdict in verdicts:
        verdicts_by_story[verdict.story].append(verdict)
    stories = list(verdicts_by_story.values())
    texts_by_index = {
        index: ScoredText(story[0].text, max(verdict.rumor_score or 0.0 for verdict in story))
        for index, story in enumerate(stories)
    }
    group_ids = RewordingGrouper().assign_groups(texts_by_index)
    rows = defaultdict(list)
    for index, group_id in group_ids.items():
        rows[group_id].append(stories[index])
    groups = [row for row in rows.values() if len(row) > 1]
    mixed_count = sum(
        len({labels_by_id[verdict.id] for story in group for verdict in story}) > 1 for group in groups
    )
    return [
        *(f"{count:,}" for count in (len(verdicts), len(stories), len(rows))),
        f"{1 - len(rows) / len(stories):.1%}",
        f"{len(groups):,}",
        f"{mixed_count / max(len(groups), 1):.1%}",
        f"{mixed_count / len(rows):.1%}",
    ]


def main(data: Path) -> None:
    tweets = list(map(json.loads, (data / "pheme.jsonl").read_bytes().splitlines()))
    labels_by_id = {tweet["id"]: tweet["label"] for tweet in tweets}
    validation_ids = {tweet["id"] for tweet in tweets if tweet["event"] in VALIDATION_EVENTS}
    verdicts = Moderator.load().moderate([Post(tweet["id"], tweet["text"]) for tweet in tweets])
    flags = [verdict for verdict in verdicts if verdict.decision == "flagged"]
    flags_by_split = {
        "Validation": [flag for flag in flags if flag.id in validation_ids],
        "Test": [flag for flag in flags if flag.id not in validation_ids],
        "All": flags,
    }
    rows = [
        [split, *measure_grouping(split_flags, labels_by_id)] for split, split_flags in flags_by_split.items()
    ]
    print(format_markdown_table("Grouping of rewordings", COLUMN_NAMES, rows))


if __name__ == "__main__":
    typer.run(main)
