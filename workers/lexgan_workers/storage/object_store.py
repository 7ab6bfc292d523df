"""File access to the model store, which is a local directory or a prefix in object storage."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from uuid import uuid4

from pyarrow import ArrowException, fs

from lexgan.errors import LexganError
from lexgan_workers.settings import Settings, redact_secrets

SCRATCH_DIRECTORY = "scratch"
TEMPORARY_NAME_PATTERN = re.compile(r"\.[0-9a-f]{32}")
MAX_WRITE_ATTEMPTS = 5


class StoreError(LexganError):
    """The model store is unreachable, or an operation on it failed."""


class MissingFileError(StoreError):
    """A file does not exist in the model store."""


class ConflictError(StoreError):
    """Another process updated the model pointer concurrently."""


class ObjectStore:
    """The files under `location`, a directory or a URI. All paths are relative to it.

    Operations raise StoreError, with `secrets` redacted from the message.
    """

    def __init__(self, location: str, secrets: list[str]) -> None:
        self._location = location
        query = location.partition("?")[2]
        self._secrets = [query, *secrets] if query else secrets  # The query may contain a signature.
        with self._wrap_errors():
            self._filesystem, self._root_path = fs.FileSystem.from_uri(location)

    def list_names(self, directory: str) -> list[str]:
        """Return the sorted names in `directory`, except hidden ones. A missing directory is empty."""
        return sorted(
            entry.base_name for entry in self._list_entries(directory) if not entry.base_name.startswith(".")
        )

    def list_paths(self, directory: str) -> list[str]:
        """Return the path of everything under `directory`, at any depth, relative to `directory`."""
        prefix_length = len(self._get_full_path(directory)) + 1
        return [entry.path[prefix_length:] for entry in self._list_entries(directory, recursive=True)]

    def get_modification_time(self, directory: str) -> datetime | None:
        """Return the time of the latest change in `directory`, or None if the file system reports none."""
        with self._wrap_errors():
            directory_entry = self._filesystem.get_file_info(self._get_full_path(directory))
        entries = [directory_entry, *self._list_entries(directory, recursive=True)]
        return max((entry.mtime for entry in entries if entry.mtime), default=None)

    def read_file(self, path: str) -> bytes:
        with self._wrap_errors(), self._filesystem.open_input_stream(self._get_full_path(path)) as stream:
            return bytes(stream.read())

    def write_file(self, directory: str, file_name: str, content: bytes) -> None:
        """Write a file atomically, by renaming a hidden temporary file.

        Start again if `delete_temporary_files` in another process deletes that file.
        """
        for _ in range(MAX_WRITE_ATTEMPTS - 1):
            with suppress(MissingFileError):
                return self._write_and_rename(directory, file_name, content)
        return self._write_and_rename(directory, file_name, content)

    def delete_file(self, path: str, missing_ok: bool = False) -> None:
        """Delete a file. If it does not exist, raise MissingFileError unless `missing_ok` is true."""
        try:
            with self._wrap_errors():
                self._filesystem.delete_file(self._get_full_path(path))
        except MissingFileError:
            if not missing_ok:
                raise

    def delete_directory(self, directory: str) -> None:
        """Delete `directory` and its contents, if it exists."""
        with suppress(MissingFileError), self._wrap_errors():
            self._filesystem.delete_dir(self._get_full_path(directory))

    def delete_temporary_files(self, directory: str) -> None:
        """Delete the temporary files of unfinished writes under `directory`, at any depth."""
        for path in self.list_paths(directory):
            if TEMPORARY_NAME_PATTERN.fullmatch(path.rpartition("/")[2]):
                self.delete_file(f"{directory}/{path}", missing_ok=True)

    @contextmanager
    def create_scratch_directory(self) -> Iterator[str]:
        """Yield the full path or URI of a new directory for other processes to write to, then delete it."""
        directory = f"{SCRATCH_DIRECTORY}/{uuid4().hex}"
        base_location, separator, query = self._location.partition("?")
        try:
            yield f"{base_location.rstrip('/')}/{directory}{separator}{query}"
        finally:
            with suppress(StoreError):
                self.delete_directory(directory)

    def _write_and_rename(self, directory: str, file_name: str, content: bytes) -> None:
        """Raise MissingFileError if the temporary file disappears, and delete it after any other failure."""
        directory_path = self._get_full_path(directory)
        temporary_name = f".{uuid4().hex}"
        temporary_path = f"{directory_path}/{temporary_name}"
        with self._wrap_errors():
            self._filesystem.create_dir(directory_path)
            stream = self._filesystem.open_output_stream(temporary_path)
        is_written = False
        try:
            with self._wrap_errors():
                with stream:
                    stream.write(content)
                is_written = True
                self._filesystem.move(temporary_path, f"{directory_path}/{file_name}")
        except BaseException as error:
            # S3's `move` reports a missing source as a generic error, but this deletion identifies it.
            is_move_error = is_written and isinstance(error, StoreError)
            self.delete_file(f"{directory}/{temporary_name}", missing_ok=not is_move_error)
            raise

    def _list_entries(self, directory: str, recursive: bool = False) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self._get_full_path(directory), allow_not_found=True, recursive=recursive)
        with self._wrap_errors():
            return list(self._filesystem.get_file_info(selector))

    def _get_full_path(self, path: str) -> str:
        return f"{self._root_path.rstrip('/')}/{path}"

    @contextmanager
    def _wrap_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ArrowException) as error:
            message = f"can't use the model store {self._location}: {error}"
            error_class = MissingFileError if isinstance(error, FileNotFoundError) else StoreError
            raise error_class(redact_secrets(message, self._secrets)) from None


def open_object_store(settings: Settings) -> ObjectStore | None:
    """Return the store at `settings.model_store`, or None if that is not set."""
    location = settings.model_store
    return ObjectStore(location.get_secret_value(), settings.secrets) if location else None


def require_object_store(settings: Settings) -> ObjectStore:
    """Return the store at `settings.model_store`. Raise StoreError if that is not set."""
    if not (object_store := open_object_store(settings)):
        raise StoreError("there is no model store: set LEXGAN_MODEL_STORE to a directory or a URI")
    return object_store
