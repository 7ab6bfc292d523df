"""Creation of a model directory that can be loaded only once it is complete."""

import shutil
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from lexgan.errors import LexganError, ModelError
from lexgan.model.artifact import CARD_FILE, CURVES_FILE, METRICS_FILE, MODEL_FILES, WEIGHTS_FILE

WORK_DIRECTORY_SUFFIX = ".partial"
RECOVERY_DIRECTORY = "lost+found"  # present at the root of an empty ext4 volume


@contextmanager
def reserve_output_directory(output_directory: Path) -> Generator[Path]:
    """Yield a writable work directory for `stage_model_directory`, and remove it afterwards if it is empty.

    It is `OUTPUT_DIRECTORY.partial`, or `OUTPUT_DIRECTORY/.partial` if `output_directory` exists, because
    an existing directory may be a mount point or have a read-only parent.

    Raises:
        ModelError: `output_directory` exists and is not an empty directory. A model is never overwritten.
        LexganError: The work directory is not writable.
    """
    output_directory = output_directory.resolve()
    with _report_write_errors(output_directory):
        if not output_directory.exists():
            work_directory = output_directory.with_name(output_directory.name + WORK_DIRECTORY_SUFFIX)
        elif output_directory.is_dir() and _is_unused(output_directory):
            work_directory = output_directory / WORK_DIRECTORY_SUFFIX
        else:
            raise ModelError(
                f"{output_directory} exists and is not an empty directory: choose a new path for the model"
            )
        work_directory.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=work_directory).close()
    try:
        yield work_directory
    finally:
        with suppress(OSError):
            work_directory.rmdir()


@contextmanager
def stage_model_directory(output_directory: Path, work_directory: Path) -> Generator[Path]:
    """Yield a staging directory, and move its files to `output_directory` if the block succeeds.

    If the move fails, the files stay in `work_directory`, which comes from `reserve_output_directory`.

    Raises:
        LexganError: An `OSError` occurred, here or in the block, or another process wrote the directory.
    """
    output_directory = output_directory.resolve()
    staging_directory = work_directory / "model"
    with _report_write_errors(output_directory):
        shutil.rmtree(staging_directory, ignore_errors=True)
        staging_directory.mkdir(parents=True)
        try:
            yield staging_directory
        except BaseException:
            shutil.rmtree(staging_directory, ignore_errors=True)
            raise
        if work_directory.parent != output_directory:
            staging_directory.replace(output_directory)
            return
        if not _is_unused(output_directory):
            raise ModelError(f"{output_directory} is no longer empty: the model is in {staging_directory}")
        for path in sorted(staging_directory.iterdir(), key=lambda path: path.name == WEIGHTS_FILE):
            path.replace(output_directory / path.name)
        staging_directory.rmdir()


def _is_unused(directory: Path) -> bool:
    """Return whether `directory` holds at most what an interrupted run left. The weights are moved last."""
    names = {path.name for path in directory.iterdir()} - {RECOVERY_DIRECTORY}
    if WORK_DIRECTORY_SUFFIX in names:
        names -= {WORK_DIRECTORY_SUFFIX, CARD_FILE, CURVES_FILE, METRICS_FILE, *MODEL_FILES} - {WEIGHTS_FILE}
    return not names


@contextmanager
def _report_write_errors(output_directory: Path) -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise LexganError(f"can't write {output_directory}: {error.strerror}") from error
