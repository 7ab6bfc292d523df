"""The `FileReader`, which streams posts or messages from a file of any supported format."""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from lexgan.errors import LexganError
from lexgan.feeds.columns import ColumnMatcher
from lexgan.feeds.format_detection import create_record_reader
from lexgan.feeds.input_stream import STDIN_PATH, UnreadableFileError, open_input_stream
from lexgan.feeds.json_parsing import MAX_MESSAGE_BYTES
from lexgan.feeds.messages import GENERATED_ID_KEY, Decoder, Deletion, RejectedError, generate_post_id
from lexgan.feeds.metadata import METADATA_KEYS
from lexgan.feeds.post import Post
from lexgan.feeds.records import Record

_DECOMPRESSION_ERRORS = (zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, NotImplementedError)
READ_ERRORS = (OSError, EOFError, *_DECOMPRESSION_ERRORS)


@dataclass(frozen=True)
class Rejection:
    """The location of an invalid record and the reason. For a Parquet file, `line` is the row number."""

    file: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.reason}"


class KeyedMessage(NamedTuple):
    """A JSON message with the id of its first post or its deleted post. `post_id` is empty if it has none."""

    post_id: str
    value: bytes


def raise_rejection(rejection: Rejection) -> None:
    raise LexganError(str(rejection))


@contextmanager
def wrap_read_errors(display_name: str) -> Iterator[None]:
    """Convert an error from opening or reading a file to an `UnreadableFileError` that names the file."""
    try:
        yield
    except (UnreadableFileError, *READ_ERRORS) as error:
        cause = getattr(error, "strerror", None) or error
        raise UnreadableFileError(f"can't read {display_name}: {cause}") from error


class FileReader:
    """Reads files in constant memory. The path `-` is standard input.

    `posts` and `read_messages` raise `UnreadableFileError` if a file cannot be read to its end.

    Args:
        decoder: Decodes each record. The default has no custom paths.
        reject: Called for each invalid record. Reading continues unless it raises, which the default does.
        before_blocking_read: Called whenever a pipe has no data available.

    Attributes:
        skipped_count: The number of valid records that contained no post, including delete notices.
    """

    def __init__(
        self,
        decoder: Decoder | None = None,
        reject: Callable[[Rejection], None] = raise_rejection,
        before_blocking_read: Callable[[], None] = lambda: None,
    ) -> None:
        self._decoder = decoder or Decoder()
        self._reject = reject
        self._before_blocking_read = before_blocking_read
        self.skipped_count = 0

    def posts(self, path: str | Path) -> Iterator[Post]:
        """Yield the posts in `path`, in file order."""
        for _, _, decoded in self._decode_records(path):
            if not isinstance(decoded, Deletion):
                yield from decoded

    def read_messages(
        self, path: str | Path, max_page_bytes: int = MAX_MESSAGE_BYTES
    ) -> Iterator[KeyedMessage]:
        """Yield one JSON message for each valid record in `path`, including notices.

        A generated id is added to its message, so that the message decodes to the same post at any position.
        A page of posts that exceeds `max_page_bytes` is split into one plain message for each post.
        """
        for record_number, raw, decoded in self._decode_records(path):
            if isinstance(decoded, Deletion):
                yield KeyedMessage(decoded.id, raw)
            elif not decoded:
                yield KeyedMessage("", raw)
            elif len(decoded) > 1 and len(raw) > max_page_bytes:
                yield from (KeyedMessage(post.id, self._encode_post(post)) for post in decoded)
            else:
                post = decoded[0]
                has_generated_id = post.id == generate_post_id(post.text, record_number)
                yield KeyedMessage(post.id, _append_generated_id(raw, post.id) if has_generated_id else raw)

    def _encode_post(self, post: Post) -> bytes:
        """Return a plain message that this reader's decoder decodes to `post`. Paths become flat keys."""
        message = {key: getattr(post, key) for key in METADATA_KEYS} | (post.fields or {})
        message[self._decoder.id_path or "id"] = post.id
        message[self._decoder.text_path or "text"] = post.text
        return msgspec.json.encode(message)

    def _decode_records(self, path: str | Path) -> Iterator[tuple[int, bytes, list[Post] | Deletion]]:
        """Yield the 1-based record number, the message and the decoded content of each valid record."""
        display_name = "standard input" if str(path) == STDIN_PATH else str(path)
        for record_number, (line_number, raw) in enumerate(self._read_records(path, display_name), 1):
            try:
                if isinstance(raw, RejectedError):
                    raise raw
                decoded = self._decoder.decode(raw, None, record_number)
            except RejectedError as error:
                self._reject(Rejection(display_name, line_number, error.reason))
                continue
            if isinstance(decoded, Deletion) or not decoded:
                self.skipped_count += 1
            yield record_number, raw, decoded

    def _read_records(self, path: str | Path, display_name: str) -> Iterator[Record]:
        with (
            wrap_read_errors(display_name),
            open_input_stream(path, self._before_blocking_read) as (stream, suffix),
        ):
            yield from create_record_reader(stream, suffix, ColumnMatcher(self._decoder))


def _append_generated_id(raw: bytes, post_id: str) -> bytes:
    """Add `GENERATED_ID_KEY` to the JSON object `raw` without re-encoding its other fields."""
    unclosed_object = raw.rstrip()[:-1]
    return b'%s,"%s":"%s"}' % (unclosed_object, GENERATED_ID_KEY.encode(), post_id.encode())
