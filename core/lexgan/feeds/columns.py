"""Matching of a table's column headings to the paths that a `Decoder` reads."""

import re
from collections.abc import Iterable

from lexgan.feeds.input_stream import UnreadableFileError
from lexgan.feeds.messages import ID_KEYS, TEXT_KEYS, Decoder
from lexgan.feeds.metadata import METADATA_KEYS

_ID_SUFFIX_SEPARATOR_PATTERN = re.compile(r"(?<=[a-z])[ _-](?=id$)")


class ColumnMatcher:
    """Matches headings regardless of case and padding. `Tweet ID` and `tweetId` both match `tweet_id`."""

    def __init__(self, decoder: Decoder) -> None:
        self.text_paths = (decoder.text_path,) if decoder.text_path else TEXT_KEYS
        self.id_paths = (decoder.id_path,) if decoder.id_path else ("id_str", *ID_KEYS)
        self.known_paths = (*decoder.copy_fields, *self.id_paths, *self.text_paths)
        self._required_id_path = decoder.id_path
        self._path_by_normalized_name = {
            _normalize_name(path): path for path in (*METADATA_KEYS, *self.known_paths)
        }

    def resolve_name(self, heading: str) -> str:
        """Return the known path that `heading` matches, or else `heading` without its padding."""
        heading = heading.strip()
        return self._path_by_normalized_name.get(_normalize_name(heading), heading)

    def filter_known_names(self, column_names: Iterable[str]) -> list[str]:
        return [name for name in column_names if name in self.known_paths]

    def has_text_column(self, column_names: Iterable[str]) -> bool:
        return not set(self.text_paths).isdisjoint(column_names)

    def validate_names(self, column_names: list[str]) -> None:
        """Raise `UnreadableFileError` if a known column is duplicated or the `id_path` column is missing."""
        for name in self.filter_known_names(column_names):
            if column_names.count(name) > 1:
                raise UnreadableFileError(f"it has more than one column named {name}: rename all but one")
        id_path = self._required_id_path
        if id_path and get_candidate_column_names([id_path]).isdisjoint(column_names):
            raise UnreadableFileError(f"it has no column named {id_path}: correct or unset `id_path`")


def get_candidate_column_names(paths: Iterable[str]) -> set[str]:
    """Return the columns that may contain `paths`: each whole path, and its first key as a nested column."""
    return {name for path in paths for name in (path, path.partition(".")[0])}


def _normalize_name(name: str) -> str:
    name = name.casefold()
    return _ID_SUFFIX_SEPARATOR_PATTERN.sub("", name) if name.endswith("id") else name
