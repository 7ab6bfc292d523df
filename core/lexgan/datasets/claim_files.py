"""Reading a file of fact-checked claims."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from lexgan.datasets.claim_review import extract_claims, generate_claim_id
from lexgan.datasets.claims import Claim
from lexgan.datasets.examples import format_field
from lexgan.errors import LexganError
from lexgan.feeds.files import FileReader, Rejection, raise_rejection, wrap_read_errors
from lexgan.feeds.input_stream import UnreadableFileError, open_input_stream
from lexgan.feeds.json_parsing import RejectedError, parse_json
from lexgan.feeds.messages import Decoder
from lexgan.feeds.post import Post

# The limit on a decompressed file, which is parsed in memory.
MAX_FILE_BYTES = 2**30
# The limit on one claim's fields together, which keeps it well within a Kafka record.
MAX_CLAIM_LENGTH = 50_000

_COPIED_COLUMNS = ("id", "title", "url", "rating")
# Matches JSON that starts with a ClaimReview, a DataFeed or a Google Fact Check API response.
_FACT_CHECK_JSON_PATTERN = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*[\[{].*?(?:"claimReview(?:ed)?"\s*:|[":/](?:ClaimReview|DataFeed)")', re.DOTALL
)
_DETECTION_BYTES = 2**16
# The start of a top-level value in JSON Lines, or in concatenated documents, which may be indented.
_DOCUMENT_BOUNDARY_PATTERN = re.compile(rb'(?<=[\r\n])(?=(?:\xef\xbb\xbf)?[\[{])|(?<=\})(?=\{\s*")')

# A line or fact-check number, and the claim or the reason why there is none.
type _ClaimRecord = tuple[int, Claim | RejectedError]


def read_claims(path: str | Path, reject: Callable[[Rejection], None] = raise_rejection) -> list[Claim]:
    """Return the claims in `path`. Of several with one id, the last is kept.

    Args:
        path: ClaimReview markup, a Google Fact Check API response, or any file that `FileReader` reads,
            with a `claim` or `text` column and optional `id`, `title`, `url` and `rating` columns.
        reject: Called for each invalid claim. The default raises `LexganError`.

    Raises:
        LexganError: `path` cannot be read, or contains no claim.
    """
    claims_by_id = {}
    for line_number, claim in _read_claim_records(path):
        if isinstance(claim, RejectedError):
            reject(Rejection(str(path), line_number, claim.reason))
        elif (length := _get_total_length(claim)) > MAX_CLAIM_LENGTH:
            reason = f"the claim has {length:,} characters, and the limit is {MAX_CLAIM_LENGTH:,}"
            reject(Rejection(str(path), line_number, reason))
        else:
            claims_by_id[claim.id] = claim
    if not claims_by_id:
        raise LexganError(f"{path} contains no claim: expected ClaimReview JSON, or a claim or text column")
    return list(claims_by_id.values())


def _read_claim_records(path: str | Path) -> list[_ClaimRecord]:
    with wrap_read_errors(str(path)), open_input_stream(path, lambda: None) as (stream, suffix):
        content = stream.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise UnreadableFileError(f"it exceeds {MAX_FILE_BYTES:,} bytes, so split it")
    # A table's row can match the pattern too, for example with `"source": "ClaimReview"`.
    is_fact_check_json = _FACT_CHECK_JSON_PATTERN.match(content, endpos=_DETECTION_BYTES)
    if is_fact_check_json and (records := list(_parse_fact_checks(content))):
        return records
    # The column is found by trial, and standard input can be read only once.
    with TemporaryDirectory(prefix="lexgan-") as directory:
        copy_path = Path(directory) / f"claims{suffix}"
        copy_path.write_bytes(content)
        try:
            return _read_table(copy_path)
        except UnreadableFileError as error:
            message = str(error).replace(str(copy_path), str(path))
            raise UnreadableFileError(re.sub(r"\(text\):.*", "(claim or text)", message)) from None


def _parse_fact_checks(content: bytes) -> Iterator[_ClaimRecord]:
    """Parse `content` as one JSON document, or if that fails, as a sequence of documents."""
    try:
        yield from ((1, claim) for claim in _parse_document(content))
    except RejectedError:
        line_number = 1
        for document in _DOCUMENT_BOUNDARY_PATTERN.split(content):
            try:
                yield from ((line_number, claim) for claim in _parse_document(document))
            except RejectedError as error:
                yield line_number, error
            line_number += document.count(b"\n")


def _parse_document(document: bytes) -> list[Claim | RejectedError]:
    """Return the fact-checks in `document`. Raise `RejectedError` unless it is blank or one JSON value."""
    try:
        return list(extract_claims(parse_json(document))) if document.strip() else []
    except RecursionError:
        raise RejectedError("the JSON is nested too deeply") from None


def _read_table(path: Path) -> list[_ClaimRecord]:
    """Read the `claim` column if it has a value in any row, else the `text` column."""
    claim_records = None
    try:
        claim_records = _read_column(path, "claim")
        if any(isinstance(claim, Claim) for _, claim in claim_records):
            return claim_records
    except UnreadableFileError as error:
        if not _is_missing_column_error(error):
            raise
    try:
        return _read_column(path, "text")
    except UnreadableFileError as error:
        if claim_records is None or not _is_missing_column_error(error):
            raise
        return claim_records  # The `claim` column exists, and these records say why no row was valid.


def _is_missing_column_error(error: UnreadableFileError) -> bool:
    return "names a text column" in str(error)


def _read_column(path: Path, text_column: str) -> list[_ClaimRecord]:
    records: list[_ClaimRecord] = []

    def record_rejection(rejection: Rejection) -> None:
        reason = re.sub(
            r".*(no text at|no known shape).*", "the record has no claim or text", rejection.reason
        )
        records.append((rejection.line, RejectedError(reason)))

    # As a known column, `text` identifies the header, so a later cell "claim" is not mistaken for a heading.
    decoder = Decoder(text_path=text_column, copy_fields=(*_COPIED_COLUMNS, "text"))
    reader = FileReader(decoder, record_rejection)
    for post in reader.posts(path):
        records.append((len(records) + 1, _convert_post(post)))
    return records


def _convert_post(post: Post) -> Claim:
    fields = post.fields or {}
    given_id, title, url, rating = (format_field(fields.get(column)) for column in _COPIED_COLUMNS)
    text = post.text.strip()
    return Claim(post.id if given_id else generate_claim_id(text, url), text, title, url, rating)


def _get_total_length(claim: Claim) -> int:
    return sum(len(value or "") for value in (claim.id, claim.text, claim.title, claim.url, claim.rating))
