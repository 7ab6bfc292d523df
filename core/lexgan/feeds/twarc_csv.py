"""Conversion of the rows that `twarc2 csv` writes back into the X posts that they were flattened from."""

from collections.abc import Collection
from contextlib import suppress

import msgspec

from lexgan.feeds.json_parsing import JsonObject

_IDENTIFYING_COLUMNS = frozenset(["edit_history_tweet_ids", "author.username", "__twarc.version"])


def is_twarc_header(column_names: Collection[str]) -> bool:
    return "text" in column_names and not _IDENTIFYING_COLUMNS.isdisjoint(column_names)


def restore_twarc_post(row: JsonObject) -> JsonObject:
    """Unescape the line breaks in `row`, and nest the JSON columns that hold displayed text."""

    def parse_column(column_name: str) -> object:
        with suppress(msgspec.DecodeError, UnicodeEncodeError, RecursionError):
            return msgspec.json.decode(row.get(column_name, ""))
        return None

    return row | {
        "text": row["text"].replace("\\n", "\n"),
        "edit_history_tweet_ids": row.get("edit_history_tweet_ids", ""),  # Marks the row as an X post.
        "entities": {"urls": parse_column("entities.urls")},
        "attachments": {
            "media": parse_column("attachments.media"),
            "poll": {"options": parse_column("attachments.poll.options")},
        },
    }
