"""Reports training progress: one bar per phase on a terminal, and one log event per epoch otherwise."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn

from lexgan.training.trainer import EpochRecord

log = structlog.get_logger()

type EpochCallback = Callable[[EpochRecord], None]


@contextmanager
def open_progress_display() -> Iterator[EpochCallback]:
    """Yield a callback that reports a finished epoch on standard error."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda record: log.info("epoch_finished", **record)
        return
    columns = (
        "{task.description}",
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        "{task.fields[status]}",
    )
    with Progress(*columns, console=console) as progress:
        task_ids_by_phase: dict[str, TaskID] = {}
        startup_task_id = progress.add_task("starting", total=None, status="")

        def update_phase_bar(record: EpochRecord) -> None:
            phase_name = record["phase"]
            if phase_name not in task_ids_by_phase:
                progress.update(startup_task_id, visible=False)
                task_ids_by_phase[phase_name] = progress.add_task(phase_name, status="")
            # Only a phase's last record has `weights`. After early stopping, its epoch is below `epochs`.
            is_last_epoch = "weights" in record
            progress.update(
                task_ids_by_phase[phase_name],
                completed=record["epoch"],
                total=record["epoch"] if is_last_epoch else record["epochs"],
                status=f"validation {record['validation']:.4f}",
            )

        yield update_phase_bar
