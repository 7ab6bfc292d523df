"""Runs another commit's code in child processes, so that a benchmark can interleave it with this one's."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import psutil
import typer

from benchmarks.harness.services import REPOSITORY_ROOT

CURRENT_NAME = "lexgan"
BASELINE_NAME = "The baseline"

DataArgument = Annotated[Path, typer.Argument(metavar="DATA", help="The data sets' directory.")]
BaselineOption = Annotated[
    Path | None,
    typer.Option(metavar="CHECKOUT", exists=True, help="Another commit's checkout, to time as well."),
]


def list_checkouts(baseline: Path | None) -> dict[str, Path]:
    """Return this checkout and `baseline`, if given, by the names that results use."""
    if baseline and not (baseline / "core" / "lexgan").is_dir():
        raise typer.BadParameter(f"{baseline} has no core/lexgan directory", param_hint="--baseline")
    return {CURRENT_NAME: REPOSITORY_ROOT} | ({BASELINE_NAME: baseline.absolute()} if baseline else {})


def build_checkout_variables(checkout: Path) -> dict[str, str]:
    """Return the environment variables with which a child process imports lexgan from `checkout`."""
    return {"PYTHONPATH": os.pathsep.join([str(checkout / "core"), str(checkout / "workers")])}


def pin_to_one_core(pid: int | None = None) -> None:
    """Restrict every thread of process `pid`, by default this one, and its later children to one core."""
    core_id = max(os.sched_getaffinity(0))
    for thread in psutil.Process(pid).threads():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, {core_id})
