from datetime import timedelta

import pytest

from lexgan.model.artifact import STARTER_DIRECTORY, WEIGHTS_FILE
from lexgan_workers.storage import cleanup
from lexgan_workers.storage.cleanup import delete_abandoned_files
from lexgan_workers.storage.model_registry import ModelRegistry
from lexgan_workers.storage.object_store import ObjectStore, StoreError

TEMPORARY_NAME = "." + "0" * 32


class InterceptedFileSystem:
    """Calls `before_move(destination)` before each rename of `object_store`."""

    def __init__(self, object_store, before_move):
        self._filesystem = object_store._filesystem
        self._before_move = before_move
        object_store._filesystem = self

    def __getattr__(self, name):
        return getattr(self._filesystem, name)

    def move(self, source, destination):
        self._before_move(destination)
        self._filesystem.move(source, destination)


@pytest.fixture(params=["tmp_path", "bucket_uri"])
def object_store(request):
    return ObjectStore(str(request.getfixturevalue(request.param)), [])


def test_temporary_files_are_deleted_at_once_and_partial_directories_when_idle(object_store, monkeypatch):
    registry = ModelRegistry(object_store)
    for directory in ("scratch/run/epoch", "versions/partial", "versions/damaged"):
        object_store.write_file(directory, "config.json", b"{}")
    for file_name in (WEIGHTS_FILE, TEMPORARY_NAME, ".foreign"):
        object_store.write_file("versions/complete", file_name, b"x")
    registry.promote_version(registry.read_pointer(), "damaged", "ann")
    assert registry.list_versions() == ["complete"]

    delete_abandoned_files(object_store)
    assert sorted(object_store.list_paths("versions/complete")) == [".foreign", WEIGHTS_FILE]
    assert (object_store.list_names("scratch"), registry.list_partial_uploads()) == (["run"], ["partial"])

    monkeypatch.setattr(cleanup, "MAX_IDLE_TIME", timedelta(0))
    delete_abandoned_files(object_store)
    assert object_store.list_names("scratch") == []
    assert object_store.list_names("versions") == ["complete", "damaged"]


def test_a_write_succeeds_if_another_process_deletes_its_temporary_file(object_store):
    deleted_directories = ["reports"]
    InterceptedFileSystem(
        object_store,
        lambda _: deleted_directories and object_store.delete_temporary_files(deleted_directories.pop()),
    )

    object_store.write_file("reports", "a.json", b"{}")

    assert (object_store.list_paths("reports"), deleted_directories) == (["a.json"], [])


def test_a_failed_write_or_upload_leaves_nothing(tmp_path):
    def fail_on_weights(destination):
        if destination.endswith(WEIGHTS_FILE):
            raise OSError("no space left")

    object_store = ObjectStore(str(tmp_path), [])
    InterceptedFileSystem(object_store, fail_on_weights)

    with pytest.raises(StoreError, match="no space left"):
        object_store.write_file("archive", WEIGHTS_FILE, b"text")
    with pytest.raises(StoreError, match="no space left"):
        ModelRegistry(object_store).add_version(STARTER_DIRECTORY)

    assert sorted(path.name for path in tmp_path.rglob("*")) == ["archive", "versions"]
