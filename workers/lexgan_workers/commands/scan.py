"""`lexgan scan`: scores the posts in files and writes the verdicts in input order."""

import os
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import msgspec
from rich.console import Console

from lexgan import Moderator
from lexgan.datasets.claim_files import read_claims
from lexgan.errors import LexganError
from lexgan.feeds.files import FileReader
from lexgan.feeds.input_stream import UnreadableFileError
from lexgan.feeds.messages import Decoder
from lexgan.feeds.post import Post
from lexgan.inference.verdict import Verdict
from lexgan_workers.commands.scan_pool import BatchResult, ScanPool
from lexgan_workers.console_output import (
    EXIT_FAILURE,
    RejectionReporter,
    format_decision_summary,
    print_error,
    print_verdict,
)
from lexgan_workers.settings import Settings
from lexgan_workers.storage.model_loader import resolve_model_directory

MAX_BATCH_POSTS = 4000
MAX_BATCH_CHARACTERS = 1_000_000


class _OutputError(Exception):
    """A write to standard output failed.

    It is not an `OSError`, because `FileReader` reports one from `before_blocking_read` as an input error.
    """


class _VerdictWriter:
    """Buffers posts into batches, submits each batch to a `ScanPool` and writes the verdicts."""

    def __init__(self, pool: ScanPool) -> None:
        self.decision_counts: Counter[str] = Counter()
        self._pool = pool
        self._buffered_posts: list[Post] = []
        self._buffered_character_count = 0
        self._console = Console(highlight=False) if sys.stdout.isatty() else None

    def add_posts(self, posts: Iterable[Post]) -> None:
        for post in posts:
            self._buffered_posts.append(post)
            self._buffered_character_count += len(post.text)
            if (
                len(self._buffered_posts) >= MAX_BATCH_POSTS
                or self._buffered_character_count >= MAX_BATCH_CHARACTERS
            ):
                self._count_and_write_batches(self._pool.submit_batch(self._take_batch()))

    def flush(self) -> None:
        """Write the verdicts of all posts added so far."""
        self._count_and_write_batches(self._pool.flush(self._take_batch()))

    def print_summary(self, skipped_count: int) -> None:
        """Print the decision counts on a terminal. Otherwise report only `skipped_count`, on stderr."""
        if self._console:
            self._console.print(format_decision_summary(self.decision_counts, skipped_count))
        elif skipped_count:
            print_error(f"records skipped because they hold no text: {skipped_count:,}")

    def _take_batch(self) -> list[Post]:
        batch = self._buffered_posts
        self._buffered_posts = []
        self._buffered_character_count = 0
        return batch

    def _count_and_write_batches(self, results: Iterable[BatchResult]) -> None:
        for result in results:
            self.decision_counts += result.decision_counts
            try:
                self._write_verdicts(result.json_lines)
            except OSError as error:
                raise _OutputError from error

    def _write_verdicts(self, json_lines: bytes) -> None:
        if self._console:
            for verdict in msgspec.json.Decoder(Verdict).decode_lines(json_lines):
                print_verdict(self._console, verdict)
        else:
            sys.stdout.buffer.write(json_lines)
            sys.stdout.buffer.flush()


def scan_files(
    settings: Settings,
    input_paths: list[str],
    include_passed: bool,
    model_directory: Path | None,
    claims_paths: list[str],
) -> int:
    """Write the verdicts for `input_paths` to standard output, and return the exit status.

    Raises:
        LexganError: An input file does not exist, the model can't be loaded, or the output can't be written.
    """
    if "-" in input_paths and "-" in claims_paths:
        raise LexganError("standard input can't supply both the posts and --claims")
    for path in [*input_paths, *claims_paths]:
        if path != "-" and not Path(path).exists():
            raise LexganError(f"file not found: {path}")
    with resolve_model_directory(settings, model_directory) as resolved_directory:
        moderator = Moderator.load(resolved_directory, settings.device, settings.reranker_model)
    moderator.set_trusted_authors(settings.trusted_authors)
    rejection_reporter = RejectionReporter()
    moderator.set_claims([claim for path in claims_paths for claim in read_claims(path, rejection_reporter)])
    # A CUDA context does not survive a fork, and macOS's system libraries are not fork-safe.
    can_fork = settings.device == "cpu" and sys.platform == "linux"
    with closing(ScanPool(moderator, include_passed, can_fork)) as pool:
        return _score_files(input_paths, settings.create_decoder(), _VerdictWriter(pool), rejection_reporter)


def _score_files(
    input_paths: list[str], decoder: Decoder, writer: _VerdictWriter, rejection_reporter: RejectionReporter
) -> int:
    """Pass the posts in `input_paths` to `writer`, and return the exit status."""
    reader = FileReader(decoder, rejection_reporter, before_blocking_read=writer.flush)
    try:
        for path in input_paths:
            try:
                writer.add_posts(reader.posts(path))
            except UnreadableFileError as error:
                rejection_reporter(error)
        writer.flush()
    except _OutputError as error:
        # Python flushes standard output at exit, which would report the same error again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error.__cause__, BrokenPipeError):
            raise LexganError(f"can't write the verdicts: {error.__cause__}") from None
        return rejection_reporter.exit_status
    writer.print_summary(reader.skipped_count)
    has_decoded_records = writer.decision_counts or reader.skipped_count
    if rejection_reporter.rejection_count and not has_decoded_records:
        return EXIT_FAILURE
    return rejection_reporter.exit_status
