"""The `Example` type, and reading a dataset from any file that `FileReader` supports or from PHEME."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from lexgan.datasets.pheme import read_pheme
from lexgan.errors import LexganError
from lexgan.feeds.files import FileReader, Rejection, raise_rejection
from lexgan.feeds.messages import Decoder
from lexgan.feeds.post import Post

_METADATA_COLUMNS = ("label", "kind", "event", "split", "corpus")


class Example(msgspec.Struct, frozen=True, gc=False):
    """One row of a dataset. `label` is the `label` column, or else the `kind` column, or else None."""

    text: str
    label: str | None = None
    id: str | None = None
    event: str | None = None
    split: str | None = None
    corpus: str | None = None


def read_examples(
    path: str | Path, reject: Callable[[Rejection], None] = raise_rejection, decoder: Decoder | None = None
) -> list[Example]:
    """Read the dataset at `path` into memory, skipping rows without text.

    Args:
        path: A file, or a directory or archive with PHEME's layout.
        reject: Called for each invalid row. The default raises `LexganError`.
        decoder: Supplies `id_path` and `text_path`. Its `copy_fields` are ignored.

    Raises:
        LexganError: `path` cannot be read, or contains no row with text.
    """
    decoder = decoder or Decoder()
    reader = FileReader(Decoder(decoder.id_path, decoder.text_path, _METADATA_COLUMNS), reject)
    posts = read_pheme(Path(path), reject) or reader.posts(path)
    examples = [_create_example(post) for post in posts]
    if not examples:
        raise LexganError(f"{path} contains no row with text")
    return examples


def _create_example(post: Post) -> Example:
    fields = post.fields or {}
    return Example(
        text=post.text,
        label=format_field(fields.get("label")) or format_field(fields.get("kind")),
        id=post.id,
        event=format_field(fields.get("event")),
        split=format_field(fields.get("split")),
        corpus=format_field(fields.get("corpus")),
    )


def format_field(value: object) -> str | None:
    """Return a string stripped, any other value as JSON, and None for a null or blank value."""
    if value is None:
        return None
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return text.strip() or None
