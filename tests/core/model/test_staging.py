import errno
from contextlib import contextmanager

import pytest

from lexgan.errors import LexganError, ModelError
from lexgan.model.staging import reserve_output_directory, stage_model_directory


@contextmanager
def write_model(output_directory):
    with (
        reserve_output_directory(output_directory) as work_directory,
        stage_model_directory(output_directory, work_directory) as staging_directory,
    ):
        (staging_directory / "card.md").write_text("new")
        (staging_directory / "weights.safetensors").touch()
        yield


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.mark.parametrize("file_name", ["notes.txt", "weights.safetensors"])
def test_occupied_output_directory_is_refused(tmp_path, file_name):
    (tmp_path / ".partial").mkdir()
    (tmp_path / file_name).touch()
    for occupied_path in (tmp_path, tmp_path / file_name):
        with pytest.raises(ModelError, match="not an empty directory"), write_model(occupied_path):
            pass


def test_unwritable_output_directory_is_refused_before_any_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(LexganError, match="can't write"), reserve_output_directory(tmp_path / "file" / "new"):
        pass


def test_output_directory_appears_only_after_the_block(tmp_path):
    output_directory = tmp_path / "models" / "new"
    with write_model(output_directory):
        assert not output_directory.exists()
    assert (output_directory / "card.md").exists()
    assert list_names(output_directory.parent) == ["new"]


def test_mount_point_is_filled_without_replacing_it_or_writing_to_its_parent(tmp_path):
    mount_point = tmp_path / "volume"
    (mount_point / "lost+found").mkdir(parents=True)
    inode_number = mount_point.stat().st_ino
    with write_model(mount_point):
        assert list_names(tmp_path) == ["volume"]
    assert mount_point.stat().st_ino == inode_number
    assert list_names(mount_point) == ["card.md", "lost+found", "weights.safetensors"]


def test_run_that_was_killed_while_moving_its_files_can_be_repeated(tmp_path):
    (tmp_path / ".partial" / "model").mkdir(parents=True)
    (tmp_path / "card.md").write_text("old")
    with write_model(tmp_path):
        pass
    assert list_names(tmp_path) == ["card.md", "weights.safetensors"]
    assert (tmp_path / "card.md").read_text() == "new"


def test_write_error_is_reported_and_leaves_no_files(tmp_path):
    with pytest.raises(LexganError, match=r"can't write .*new: disk full"), write_model(tmp_path / "new"):
        raise OSError(errno.ENOSPC, "disk full")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("work_directory_name", ["new.partial", "new/.partial"])
def test_model_stays_in_the_work_directory_if_another_process_writes_first(tmp_path, work_directory_name):
    (tmp_path / work_directory_name).mkdir(parents=True)
    with pytest.raises(LexganError), write_model(tmp_path / "new"):
        (tmp_path / "new" / "existing").mkdir(parents=True)
    assert (tmp_path / work_directory_name / "model" / "card.md").exists()
