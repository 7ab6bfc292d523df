"""Kills a local Ray's processes and deletes its directory when standard input closes.

Run as a script with the directory and the ids of Ray's top-level processes. The pipe closes however the
parent exits. After a SIGKILL, Ray's workers would otherwise keep running for a minute and hold the HTTP port.
"""

import select
import shutil
import sys
from contextlib import suppress

import psutil

# Descendants are recorded at this interval, because they can't be found once their parent is dead.
TRACKING_INTERVAL_SECONDS = 1
EXIT_TIMEOUT_SECONDS = 1


def reap_on_end_of_input(directory: str, process_ids: list[int]) -> None:
    # A `psutil.Process` is identified by its id and start time, so a reused id is never killed.
    processes = {process for process in psutil.process_iter() if process.pid in process_ids}
    while True:
        processes = _add_descendants(processes)
        readable_files, _, _ = select.select([sys.stdin], [], [], TRACKING_INTERVAL_SECONDS)
        if readable_files:
            break
    for process in _add_descendants(processes):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(processes, EXIT_TIMEOUT_SECONDS)
    shutil.rmtree(directory, ignore_errors=True)


def _add_descendants(processes: set[psutil.Process]) -> set[psutil.Process]:
    """Return those of `processes` that are running, and their descendants."""
    running_processes = {process for process in processes if process.is_running()}
    process_ids = {process.pid for process in running_processes}
    for process in sorted(psutil.process_iter(["ppid", "create_time"]), key=_get_start_time):
        if process.info["ppid"] in process_ids:
            running_processes.add(process)
            process_ids.add(process.pid)
    return running_processes


def _get_start_time(process: psutil.Process) -> float:
    return float(process.info["create_time"] or 0)


if __name__ == "__main__":
    reap_on_end_of_input(sys.argv[1], list(map(int, sys.argv[2:])))
