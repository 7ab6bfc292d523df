"""The model registry: immutable model versions, and a pointer to the live version."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal
from uuid import uuid4

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from lexgan.errors import ModelError
from lexgan.model.artifact import (
    CARD_FILE,
    CURVES_FILE,
    METRICS_FILE,
    MODEL_FILES,
    WEIGHTS_FILE,
    Model,
    compute_directory_version,
    encode_indented_json,
)
from lexgan_workers.settings import Settings
from lexgan_workers.storage.object_store import ConflictError, ObjectStore, StoreError, open_object_store

VERSIONS_DIRECTORY = "versions"
POINTERS_DIRECTORY = "pointers"
POINTER_NAME_PATTERN = re.compile(r"\d{8}-[01]-\w+\.json")  # NUMBER-PINNED-UUID.json
MAX_HISTORY_LENGTH = 100
DOCUMENTATION_FILES = (CARD_FILE, CURVES_FILE, METRICS_FILE)  # These do not affect the version.


class Promotion(Struct, frozen=True):
    """Who made a version live and when. `forced` is true if `--force` skipped the checks."""

    user: str
    promoted_at: datetime = field(name="at")
    forced: bool


class ModelPointer(Struct, frozen=True, kw_only=True):
    """The promotion history. The last of `versions` is live, and a rollback restores an earlier one.

    Attributes:
        promotions: The latest promotion of each of `versions` and `rolled_back_versions`, if recorded.
        rolled_back_versions: The versions that a rollback removed, and that have not been live since.
    """

    format: Literal[1]
    number: int
    versions: tuple[str, ...]
    pinned: bool
    written_at: datetime | None = field(name="written")
    written_by: str | None = None
    promotions: dict[str, Promotion] = field(default_factory=dict)
    rolled_back_versions: tuple[str, ...] = field(name="rolled_back", default=())

    @property
    def live_version(self) -> str | None:
        return self.versions[-1] if self.versions else None


EMPTY_POINTER = ModelPointer(format=1, number=0, versions=(), pinned=False, written_at=None)


class ModelRegistry:
    """The model versions and pointers in a model store.

    Object storage has no locks, so each update writes a new pointer file, and the file whose name sorts
    last is current. Two concurrent updates get the same number. One of them takes effect, and a pinned
    pointer takes precedence.
    """

    def __init__(self, object_store: ObjectStore) -> None:
        self._object_store = object_store

    def read_pointer(self) -> ModelPointer:
        """Return the current pointer, or `EMPTY_POINTER` if no model has been promoted."""
        file_names = self._object_store.list_names(POINTERS_DIRECTORY)
        pointer_names = [name for name in file_names if POINTER_NAME_PATTERN.fullmatch(name)]
        if not pointer_names:
            return EMPTY_POINTER
        path = f"{POINTERS_DIRECTORY}/{pointer_names[-1]}"
        try:
            return msgspec.json.decode(self._object_store.read_file(path), type=ModelPointer)
        except msgspec.DecodeError as error:
            raise StoreError(
                f"the model store's {path} can't be read ({error}): delete it to restore the previous pointer"
            ) from None

    def get_version_history(self) -> tuple[str, ...]:
        """Return the versions of the current pointer, oldest first.

        Raises:
            StoreError: The history is empty, as it is with a wrong path or a lost volume.
        """
        if not (versions := self.read_pointer().versions):
            raise StoreError(
                "the model store has no live model: check its path, or run `lexgan models promote`"
            )
        return versions

    def get_live_version(self) -> str:
        """Return the live version. Raise StoreError if there is none."""
        return self.get_version_history()[-1]

    def list_versions(self) -> list[str]:
        """Return all complete versions, including those that were never promoted.

        `add_version` writes the weights last, so a version that has them is complete.
        """
        split_paths = (path.partition("/") for path in self._object_store.list_paths(VERSIONS_DIRECTORY))
        return sorted(version for version, _, file_name in split_paths if file_name == WEIGHTS_FILE)

    def list_partial_uploads(self) -> list[str]:
        """Return the incomplete versions that are not in the promotion history."""
        directory_names = self._object_store.list_names(VERSIONS_DIRECTORY)
        return sorted({*directory_names} - {*self.list_versions(), *self.read_pointer().versions})

    def add_version(self, model_directory: Path) -> str:
        """Upload the model in `model_directory` and return its version.

        The version is a digest of the model files, so adding a model again only repairs its stored copy.
        Documentation files that are already stored are not overwritten. A failed upload is deleted.
        """
        version = Model.load(model_directory).version
        version_directory = f"{VERSIONS_DIRECTORY}/{version}"
        stored_names = self._object_store.list_names(version_directory)
        new_documentation_files = [name for name in DOCUMENTATION_FILES if name not in stored_names]
        file_names = sorted([*MODEL_FILES, *new_documentation_files], key=lambda name: name == WEIGHTS_FILE)
        stored_file_names = [name for name in file_names if (model_directory / name).exists()]
        try:
            for file_name in stored_file_names:
                content = (model_directory / file_name).read_bytes()
                self._object_store.write_file(version_directory, file_name, content)
        except BaseException:
            with suppress(StoreError):
                if version in self.list_partial_uploads():
                    self._object_store.delete_directory(version_directory)
            raise
        if not {*stored_file_names} <= {*self._object_store.list_names(version_directory)}:
            self._object_store.delete_file(f"{version_directory}/{WEIGHTS_FILE}", missing_ok=True)
            raise StoreError(f"another process deleted part of version {version} during its upload: retry")
        return version

    @contextmanager
    def download_version(self, version: str) -> Iterator[Path]:
        """Yield a temporary model directory that holds `version`.

        Raises:
            ModelError: `version` is not stored, or its files do not match its digest.
        """
        if version not in self.list_versions():
            raise ModelError(f"the model store has no version {version}")
        version_directory = f"{VERSIONS_DIRECTORY}/{version}"
        with TemporaryDirectory(prefix=f"lexgan-{version}-") as temporary_directory:
            model_directory = Path(temporary_directory)
            for file_name in self._object_store.list_names(version_directory):
                if file_name in (*MODEL_FILES, *DOCUMENTATION_FILES):
                    content = self._object_store.read_file(f"{version_directory}/{file_name}")
                    (model_directory / file_name).write_bytes(content)
            if compute_directory_version(model_directory) != version:
                raise ModelError(
                    f"the model store's copy of {version} is corrupt: promote its directory again"
                )
            yield model_directory

    def promote_version(self, pointer: ModelPointer, version: str, user: str, forced: bool = False) -> None:
        """Make `version` live. Raise ConflictError if `pointer` is no longer current."""
        promotions = pointer.promotions | {version: Promotion(user, datetime.now(UTC), forced)}
        new_pointer = replace(pointer, versions=(*pointer.versions, version), promotions=promotions)
        self._write_successor(pointer, new_pointer, user)

    def roll_back_to(self, pointer: ModelPointer, version_index: int, user: str) -> None:
        """Restore and pin `pointer.versions[version_index]`. Raise ConflictError if `pointer` is stale."""
        new_pointer = replace(
            pointer,
            versions=pointer.versions[: version_index + 1],
            pinned=True,
            rolled_back_versions=pointer.rolled_back_versions + pointer.versions[version_index + 1 :],
        )
        self._write_successor(pointer, new_pointer, user)

    def release_pin(self, pointer: ModelPointer, user: str) -> None:
        """Unpin the live version. Raise ConflictError if `pointer` is no longer current."""
        self._write_successor(pointer, replace(pointer, pinned=False), user)

    def _write_successor(self, expected_pointer: ModelPointer, new_pointer: ModelPointer, user: str) -> None:
        """Write `new_pointer` with the next number, and with its history truncated.

        Raises:
            ConflictError: The current pointer is not `expected_pointer`, or a concurrent update won.
        """
        versions = new_pointer.versions[-MAX_HISTORY_LENGTH:]
        rolled_back_versions = tuple(
            version
            for version in dict.fromkeys(new_pointer.rolled_back_versions)
            if version != new_pointer.live_version
        )[-MAX_HISTORY_LENGTH:]
        promotions = {
            version: promotion
            for version, promotion in new_pointer.promotions.items()
            if version in versions or version in rolled_back_versions
        }
        new_pointer = replace(
            new_pointer,
            number=expected_pointer.number + 1,
            versions=versions,
            written_at=datetime.now(UTC),
            written_by=user,
            promotions=promotions,
            rolled_back_versions=rolled_back_versions,
        )
        if self.read_pointer() == expected_pointer:
            file_name = f"{new_pointer.number:08}-{new_pointer.pinned:d}-{uuid4().hex}.json"
            self._object_store.write_file(POINTERS_DIRECTORY, file_name, encode_indented_json(new_pointer))
        if self.read_pointer() != new_pointer:
            raise ConflictError(
                "another process changed the live model concurrently: check `lexgan models list` and retry"
            )


def open_model_registry(settings: Settings) -> ModelRegistry | None:
    """Return the registry in `settings.model_store`, or None if that is not set."""
    object_store = open_object_store(settings)
    return ModelRegistry(object_store) if object_store else None
