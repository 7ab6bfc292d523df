"""Removal of the files that a killed process left in the model store."""

from datetime import UTC, datetime, timedelta

from lexgan_workers.storage.archive import ARCHIVE_DIRECTORY
from lexgan_workers.storage.model_registry import POINTERS_DIRECTORY, VERSIONS_DIRECTORY, ModelRegistry
from lexgan_workers.storage.object_store import SCRATCH_DIRECTORY, ObjectStore
from lexgan_workers.storage.retraining_reports import REPORTS_DIRECTORY

# A directory that has not changed for this long has no live writer. Training saves after every epoch.
MAX_IDLE_TIME = timedelta(hours=6)


def delete_abandoned_files(object_store: ObjectStore) -> None:
    """Delete all temporary files, and the scratch directories and incomplete versions that are idle."""
    for directory in (ARCHIVE_DIRECTORY, POINTERS_DIRECTORY, REPORTS_DIRECTORY, VERSIONS_DIRECTORY):
        object_store.delete_temporary_files(directory)
    directories = [
        *(f"{SCRATCH_DIRECTORY}/{name}" for name in object_store.list_names(SCRATCH_DIRECTORY)),
        *(f"{VERSIONS_DIRECTORY}/{name}" for name in ModelRegistry(object_store).list_partial_uploads()),
    ]
    cutoff_time = datetime.now(UTC) - MAX_IDLE_TIME
    for directory in directories:
        modified_at = object_store.get_modification_time(directory)
        if modified_at and modified_at < cutoff_time:
            object_store.delete_directory(directory)
