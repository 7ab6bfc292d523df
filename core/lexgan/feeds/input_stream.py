"""Opening of a file or standard input as a buffered, decompressed byte stream."""

import bz2
import gzip
import io
import lzma
import math
import os
import re
import select
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

from lexgan.errors import LexganError

STDIN_PATH = "-"

# The buffer size, and therefore the maximum number of bytes that format detection can peek at.
_BUFFER_BYTES = 1 << 16
# How long the first read of a pipe waits for more data after its first bytes.
_FORMAT_DETECTION_TIMEOUT_SECONDS = 0.2
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
_PARQUET_MAGIC = b"PAR1\x15"
_ZIP_MAGIC = b"PK\x03\x04"
# The file of an X archive that holds its posts.
_X_ARCHIVE_POSTS_PATTERN = re.compile(r"(?:^|/)data/tweets?(?:-part\d+)?\.js$")
# The limit on a compressed Parquet file, which must be decompressed to a temporary file.
MAX_DECOMPRESSED_PARQUET_BYTES = 2**29
# Reddit dumps are compressed with `zstd --long=31`, the format's largest window.
_open_zstd = partial(zstd.open, options={zstd.DecompressionParameter.window_log_max: 31})
_DECOMPRESSOR_BY_MAGIC: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": _open_zstd,
    b"\x50\x2a\x4d\x18": _open_zstd,  # The skippable frame that pzstd writes first.
}


class UnreadableFileError(LexganError):
    """A file cannot be opened, or cannot be read to its end."""


class _PipeReader(io.RawIOBase):
    """Reads a non-seekable file descriptor, calling `before_blocking_read` before each read that blocks."""

    def __init__(self, file_descriptor: int, before_blocking_read: Callable[[], None]) -> None:
        self._file_descriptor = file_descriptor
        self._before_blocking_read = before_blocking_read
        self._is_first_read = True
        self._reached_eof = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._wait_until_readable(timeout_seconds=0):
            self._before_blocking_read()
        byte_count = self._read_once(buffer)
        if self._is_first_read:
            # The first read determines the format, so it waits for the lines that follow a title line.
            self._is_first_read = False
            byte_count += self._read_until_timeout(buffer[byte_count:], _FORMAT_DETECTION_TIMEOUT_SECONDS)
        return byte_count

    def _read_until_timeout(self, buffer: Any, timeout_seconds: float) -> int:
        """Read until `buffer` is full, the input ends or the timeout expires, and return the byte count."""
        deadline = time.monotonic() + timeout_seconds
        byte_count = 0
        while not self._reached_eof and byte_count < len(buffer):
            remaining_seconds = deadline - time.monotonic()
            if remaining_seconds <= 0:
                break
            if self._wait_until_readable(remaining_seconds):
                byte_count += self._read_once(buffer[byte_count:])
        return byte_count

    def _wait_until_readable(self, timeout_seconds: float) -> bool:
        readable_descriptors, _, _ = select.select([self._file_descriptor], [], [], timeout_seconds)
        return bool(readable_descriptors)

    def _read_once(self, buffer: Any) -> int:
        byte_count = 0 if self._reached_eof else os.readv(self._file_descriptor, [buffer])
        self._reached_eof = byte_count == 0
        return byte_count


@contextmanager
def open_input_stream(
    path: str | Path, before_blocking_read: Callable[[], None]
) -> Iterator[tuple[io.BufferedReader, str]]:
    """Yield the decompressed stream of `path` and its lowercase format suffix, such as ".csv" for a.csv.gz.

    A Parquet stream is always seekable.
    """
    with ExitStack() as exit_stack:
        file_name = PurePath(path)
        is_stdin = str(path) == STDIN_PATH
        file = exit_stack.enter_context(io.FileIO(0, closefd=False) if is_stdin else io.FileIO(path))
        is_seekable = file.seekable()
        raw_stream: Any = file if is_seekable else _PipeReader(file.fileno(), before_blocking_read)
        stream = io.BufferedReader(raw_stream, _BUFFER_BYTES)
        if stream.peek().startswith(_ZIP_MAGIC):
            zip_stream = stream if is_seekable else _copy_to_temporary_file(stream, exit_stack)
            archive = exit_stack.enter_context(zipfile.ZipFile(zip_stream))
            decompressed_stream = _open_single_member(archive)
            file_name = PurePath(decompressed_stream.name)
        else:
            decompressed_stream = _open_decompressor(stream)
        if decompressed_stream is not None:
            stream = exit_stack.enter_context(io.BufferedReader(decompressed_stream, _BUFFER_BYTES))
            is_seekable = False
        suffix = _get_format_suffix(file_name)
        if is_parquet(stream.peek(), suffix) and not is_seekable:
            max_bytes = math.inf if decompressed_stream is None else MAX_DECOMPRESSED_PARQUET_BYTES
            stream = _copy_to_temporary_file(stream, exit_stack, max_bytes)
        yield stream, suffix


def is_parquet(first_bytes: bytes, suffix: str) -> bool:
    return first_bytes.startswith(_PARQUET_MAGIC) or suffix == ".parquet"


def _get_format_suffix(file_name: PurePath) -> str:
    if file_name.suffix.lower() in _COMPRESSED_SUFFIXES:
        file_name = PurePath(file_name.stem)
    return file_name.suffix.lower()


def _open_decompressor(stream: io.BufferedReader) -> Any:
    """Return a decompressing reader of `stream`, or None if it starts with no known magic number."""
    first_bytes = stream.peek()
    for magic, open_compressed_file in _DECOMPRESSOR_BY_MAGIC.items():
        if first_bytes.startswith(magic):
            return open_compressed_file(stream)
    return None


def _copy_to_temporary_file(stream: IO[bytes], exit_stack: ExitStack, max_bytes: float = math.inf) -> Any:
    """Return a seekable copy of `stream`. Zip and Parquet need one because their index is at the end."""
    temporary_file = exit_stack.enter_context(tempfile.TemporaryFile(buffering=_BUFFER_BYTES))  # noqa: SIM115
    while chunk := stream.read(_BUFFER_BYTES):
        temporary_file.write(chunk)
        if temporary_file.tell() > max_bytes:
            raise UnreadableFileError(
                f"it decompresses to more than {max_bytes:,} bytes: decompress it first"
            )
    temporary_file.seek(0)
    return temporary_file


def _open_single_member(archive: zipfile.ZipFile) -> Any:
    """Open the only non-hidden file in `archive` or an X archive's posts, or raise `UnreadableFileError`."""
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not PurePath(member.filename).name.startswith(".")
    ]
    members = [member for member in members if _X_ARCHIVE_POSTS_PATTERN.search(member.filename)] or members
    if len(members) != 1:
        raise UnreadableFileError(
            f"it is a workbook or an archive of {len(members)} files: save it as CSV UTF-8, or extract it"
        )
    try:
        return archive.open(members[0].filename)
    except RuntimeError as error:  # The member is encrypted, or its compression method is unsupported.
        raise UnreadableFileError(f"{error}: extract it first") from error
