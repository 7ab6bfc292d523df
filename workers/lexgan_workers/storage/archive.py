"""The archive of reviews and sampled posts: Parquet files in the model store."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import uuid4

import pyarrow as pa
from pyarrow import compute, parquet

from lexgan_workers.formats.feedback_record import FeedbackRecord
from lexgan_workers.settings import Settings
from lexgan_workers.storage.deletions import DeletionHistory, DeletionSet, PostReference, get_account_id
from lexgan_workers.storage.object_store import MissingFileError, ObjectStore, StoreError, open_object_store

ARCHIVE_DIRECTORY = "archive"
FEEDBACK_DIRECTORY = f"{ARCHIVE_DIRECTORY}/feedback"
POSTS_DIRECTORY = f"{ARCHIVE_DIRECTORY}/posts"
FORMAT_KEY = b"lexgan_format"
COMMON_COLUMNS = [("id", pa.string()), ("text", pa.string()), ("at", pa.timestamp("us", "UTC"))]
FEEDBACK_COLUMNS = [("label", pa.string()), ("reviewer", pa.string()), ("model", pa.string())]
POST_COLUMNS = [("partition", pa.int32()), ("offset", pa.int64())]
FORMAT_2_COLUMNS = [("platform", pa.string()), ("author_id", pa.string())]
FORMAT_2_COLUMNS_BY_DIRECTORY = {
    FEEDBACK_DIRECTORY: [*FORMAT_2_COLUMNS, ("key", pa.string()), ("review_id", pa.string())],
    POSTS_DIRECTORY: FORMAT_2_COLUMNS,
}
FORMAT_1_SCHEMA_BY_DIRECTORY = {
    FEEDBACK_DIRECTORY: pa.schema(COMMON_COLUMNS + FEEDBACK_COLUMNS, {FORMAT_KEY: b"1"}),
    POSTS_DIRECTORY: pa.schema(COMMON_COLUMNS + POST_COLUMNS, {FORMAT_KEY: b"1"}),
}
SCHEMA_BY_DIRECTORY = {
    directory: pa.schema([*format_1_schema, *FORMAT_2_COLUMNS_BY_DIRECTORY[directory]], {FORMAT_KEY: b"2"})
    for directory, format_1_schema in FORMAT_1_SCHEMA_BY_DIRECTORY.items()
}
OLDEST_FIRST = [("at", "ascending"), ("id", "ascending")]

# Returns a boolean mask over the rows of a table that has the columns of `_select_key_columns`.
type RowPredicate = Callable[[pa.Table], pa.ChunkedArray | pa.Array]


def select_latest_record(archived_review: FeedbackRecord | None, record: FeedbackRecord) -> FeedbackRecord:
    """Return the feedback topic's `record`, unless it is a review that is older than `archived_review`."""
    if archived_review and record.label and record.created_at < archived_review.created_at:
        return archived_review
    return record


class Archive:
    """The archived reviews and posts.

    Files are immutable. Deleting rows writes the remaining rows to a new file and deletes the old file.
    """

    def __init__(self, object_store: ObjectStore) -> None:
        self._object_store = object_store
        self._key_columns_by_directory: dict[str, dict[str, pa.Table]] = {}
        self._checked_file_names: set[str] = set()

    def read_feedback(self) -> dict[str, FeedbackRecord]:
        """Return the reviews by `topic_key`, oldest first."""
        rows = self._read_directory(FEEDBACK_DIRECTORY).sort_by(OLDEST_FIRST).to_pylist()
        return {review.topic_key: review for review in map(FeedbackRecord.from_row, rows)}

    def update_feedback(self, latest_records: Mapping[str, FeedbackRecord]) -> None:
        """Replace the archived review with each key in `latest_records`. A retraction deletes the review."""
        archived_records = self.read_feedback()
        changed_records = []
        for record in latest_records.values():
            archived_record = archived_records.get(record.topic_key)
            if select_latest_record(archived_record, record) != archived_record:
                changed_records.append(record)
        self.delete_reviews({record.topic_key for record in changed_records} & archived_records.keys())
        self._add_rows(FEEDBACK_DIRECTORY, [record.to_row() for record in changed_records if record.label])

    def delete_reviews(self, topic_keys: Collection[str]) -> None:
        if key_array := pa.array(list(topic_keys), pa.string()):
            self._delete_rows(
                FEEDBACK_DIRECTORY,
                lambda keys: compute.is_in(compute.coalesce(keys["key"], keys["id"]), key_array),
            )

    def read_posts(self, since: datetime | None = None, until: datetime | None = None) -> pa.Table:
        """Return the sampled posts with `since <= at < until`, oldest first.

        Duplicate rows are dropped, because two concurrent jobs may sample the same post.
        """
        posts = self._read_directory(POSTS_DIRECTORY)
        if since:
            posts = posts.filter(compute.greater_equal(posts["at"], since))
        if until:
            posts = posts.filter(compute.less(posts["at"], until))
        distinct_posts = posts.group_by(posts.column_names, use_threads=False).aggregate([])
        return distinct_posts.sort_by(OLDEST_FIRST)

    def get_last_offsets(self) -> dict[int, int]:
        """Return the offset of the latest sampled post in each partition."""
        posts = self._read_directory(POSTS_DIRECTORY).sort_by([("at", "ascending"), ("offset", "ascending")])
        return dict(zip(posts["partition"].to_pylist(), posts["offset"].to_pylist(), strict=True))

    def add_posts(self, rows: list[dict[str, Any]]) -> None:
        """Archive `rows`, whose keys are column names. A missing key is stored as null."""
        self._add_rows(POSTS_DIRECTORY, rows)

    def delete_posts(self, deletions: DeletionSet) -> None:
        """Delete the reviews and the samples that `deletions` matches, and every partly written file."""
        if not deletions:
            return
        post_ids = pa.array(list(deletions.notices_by_post_id), pa.string())
        account_ids = pa.array(list(deletions.notices_by_account_id), pa.string())

        def should_delete(keys: pa.Table) -> pa.Array:
            has_post_id = compute.is_in(keys["id"], post_ids)
            is_candidate = compute.or_(
                has_post_id, compute.is_in(keys["author_id"], account_ids)
            ).combine_chunks()
            deleted_flags = [
                deletions.matches(post) for post in _get_post_references(keys.filter(is_candidate))
            ]
            return compute.replace_with_mask(is_candidate, is_candidate, pa.array(deleted_flags, pa.bool_()))

        self._object_store.delete_temporary_files(ARCHIVE_DIRECTORY)
        for directory in SCHEMA_BY_DIRECTORY:
            self._delete_rows(directory, should_delete)

    def check_new_files(self, history: DeletionHistory) -> None:
        """Delete the rows that `history` matches from the files that earlier calls have not checked."""

        def should_delete(keys: pa.Table) -> pa.Array:
            return pa.array(history.match_posts(_get_post_references(keys)), pa.bool_())

        self._checked_file_names = {
            file_name
            for directory in SCHEMA_BY_DIRECTORY
            for file_name in self._delete_rows(directory, should_delete, self._checked_file_names)
        }

    def delete_expired_rows(self, retention_days: float) -> None:
        cutoff_time = datetime.now(UTC) - timedelta(days=retention_days)
        for directory in SCHEMA_BY_DIRECTORY:
            self._delete_rows(directory, lambda keys: compute.less(keys["at"], cutoff_time))

    def _add_rows(self, directory: str, rows: list[dict[str, Any]]) -> None:
        self._write_table(directory, pa.Table.from_pylist(rows, SCHEMA_BY_DIRECTORY[directory]))

    def _delete_rows(
        self, directory: str, should_delete: RowPredicate, skipped_file_names: Collection[str] = ()
    ) -> list[str]:
        """Rewrite files until none has a matching row, and return the names of the remaining files.

        Start again if another process replaces a file.
        """
        while True:
            with suppress(MissingFileError):
                key_columns_by_file = self._read_key_columns(directory)
                matching_file_names = [
                    file_name
                    for file_name, key_columns in key_columns_by_file.items()
                    if file_name not in skipped_file_names and compute.any(should_delete(key_columns)).as_py()
                ]
                if not matching_file_names:
                    return list(key_columns_by_file)
                for file_name in matching_file_names:
                    self._rewrite_file(directory, file_name, should_delete)

    def _rewrite_file(self, directory: str, file_name: str, should_delete: RowPredicate) -> None:
        """Replace a file with a copy that lacks the matching rows.

        Raises:
            MissingFileError: Another process replaced the file first. The copy is deleted, because it may
                hold rows that the other process deleted.
        """
        table = self._read_table(directory, file_name)
        remaining_rows = table.filter(compute.invert(should_delete(_select_key_columns(table))))
        copy_name = self._write_table(directory, remaining_rows)
        try:
            self._object_store.delete_file(f"{directory}/{file_name}")
        except MissingFileError:
            if copy_name:
                self._object_store.delete_file(f"{directory}/{copy_name}", missing_ok=True)
            raise

    def _read_key_columns(self, directory: str) -> dict[str, pa.Table]:
        """Return the columns that deletions read, by file name.

        They are cached, so that a deletion that matches no row reads no file.
        """
        cached_columns = self._key_columns_by_directory.get(directory, {})
        key_columns = {
            file_name: cached_columns.get(file_name)
            or _select_key_columns(self._read_table(directory, file_name))
            for file_name in self._list_parquet_files(directory)
        }
        self._key_columns_by_directory[directory] = key_columns
        return key_columns

    def _read_directory(self, directory: str) -> pa.Table:
        """Return the rows of all files. Start again if another process replaces a file."""
        while True:
            with suppress(MissingFileError):
                file_names = self._list_parquet_files(directory)
                tables = [self._read_table(directory, file_name) for file_name in file_names]
                return pa.concat_tables([SCHEMA_BY_DIRECTORY[directory].empty_table(), *tables])

    def _list_parquet_files(self, directory: str) -> list[str]:
        return [name for name in self._object_store.list_names(directory) if name.endswith(".parquet")]

    def _read_table(self, directory: str, file_name: str) -> pa.Table:
        path = f"{directory}/{file_name}"
        content = self._object_store.read_file(path)
        try:
            table = parquet.ParquetFile(pa.BufferReader(content)).read()
        except (pa.ArrowException, OSError) as error:
            raise StoreError(f"the model store's {path} is corrupt: {error}") from None
        schema = SCHEMA_BY_DIRECTORY[directory]
        if _has_schema(table, FORMAT_1_SCHEMA_BY_DIRECTORY[directory]):
            null_columns = [pa.nulls(table.num_rows, pa.string())] * (len(schema) - table.num_columns)
            return pa.Table.from_arrays([*table.columns, *null_columns], schema=schema)
        if not _has_schema(table, schema):
            raise StoreError(f"the model store's {path} has a format that this version of lexgan can't read")
        return table

    def _write_table(self, directory: str, table: pa.Table) -> str | None:
        """Write `table` to a new file and return its name. Return None if `table` is empty."""
        if not table.num_rows:
            return None
        file_name = f"{uuid4().hex}.parquet"
        buffer = pa.BufferOutputStream()
        parquet.write_table(table, buffer, compression="zstd")
        self._object_store.write_file(directory, file_name, buffer.getvalue().to_pybytes())
        return file_name


def _has_schema(table: pa.Table, schema: pa.Schema) -> bool:
    return bool(table.schema.equals(schema) and table.schema.metadata == schema.metadata)


def _select_key_columns(table: pa.Table) -> pa.Table:
    """Return the columns that deletions read. `author_id` is completed from Bluesky post ids."""
    account_ids = list(
        map(get_account_id, table["id"].to_pylist(), table["author_id"].to_pylist(), strict=True)
    )
    column_names = [name for name in ("id", "at", "platform", "key") if name in table.column_names]
    return table.select(column_names).append_column("author_id", pa.array(account_ids, pa.string()))


def _get_post_references(key_columns: pa.Table) -> list[PostReference]:
    return [
        PostReference(row["id"], row["platform"], row["author_id"], row["at"].timestamp())
        for row in key_columns.to_pylist()
    ]


def open_archive(settings: Settings) -> Archive | None:
    """Return the archive in `settings.model_store`, or None if that is not set."""
    object_store = open_object_store(settings)
    return Archive(object_store) if object_store else None
