import json

import pytest

from lexgan_workers.storage.model_registry import ModelRegistry
from lexgan_workers.storage.object_store import ConflictError, ObjectStore, StoreError


@pytest.fixture
def registry(tmp_path):
    return ModelRegistry(ObjectStore(str(tmp_path), []))


def promote_versions(registry, *versions):
    for version in versions:
        registry.promote_version(registry.read_pointer(), version, "ann")


def test_the_live_version_is_the_last_of_the_pointer_and_an_empty_store_has_none(registry):
    with pytest.raises(StoreError, match="no live model"):
        registry.get_live_version()

    promote_versions(registry, "a", "b")
    assert registry.get_live_version() == "b"


def test_a_pointer_is_stored_under_the_format_keys(registry, tmp_path):
    promote_versions(registry, "a")

    [path] = tmp_path.glob("pointers/*")
    expected_keys = [
        "format",
        "number",
        "versions",
        "pinned",
        "written",
        "written_by",
        "promotions",
        "rolled_back",
    ]
    assert list(json.loads(path.read_text())) == expected_keys


def test_a_version_stays_rolled_back_until_it_is_live_again(registry):
    promote_versions(registry, "a", "b", "c")

    registry.roll_back_to(registry.read_pointer(), 0, "bob")
    assert registry.read_pointer().written_by == "bob"
    registry.release_pin(registry.read_pointer(), "bob")
    assert registry.read_pointer().rolled_back_versions == ("b", "c")

    promote_versions(registry, "c")
    pointer = registry.read_pointer()
    assert (pointer.versions, pointer.rolled_back_versions) == (("a", "c"), ("b",))
    assert pointer.promotions["b"].user == "ann"


def test_one_of_two_concurrent_updates_fails_and_a_pin_takes_precedence(registry, tmp_path, monkeypatch):
    promote_versions(registry, "a", "b")
    stale_pointer = registry.read_pointer()
    registry.roll_back_to(stale_pointer, 0, "ann")
    with pytest.raises(ConflictError, match="concurrently"):
        registry.promote_version(stale_pointer, "c", "bob")

    # This update reads the pointer just before the pin is written, so it also writes a file.
    pointer_reads = iter([stale_pointer, registry.read_pointer()])
    with monkeypatch.context() as patch, pytest.raises(ConflictError, match="concurrently"):
        patch.setattr(registry, "read_pointer", lambda: next(pointer_reads))
        registry.promote_version(stale_pointer, "d", "bob")
    assert len(list(tmp_path.glob("pointers/*"))) == 4
    assert registry.get_live_version() == "a"
