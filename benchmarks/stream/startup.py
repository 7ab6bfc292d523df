"""Starts `lexgan check` and `lexgan serve` repeatedly, while one of three bootstrap addresses never responds.

python -m benchmarks.stream.startup
"""

import subprocess
import time
from typing import Annotated

import typer

from benchmarks.harness.serve_process import ServeProcess
from benchmarks.harness.services import (
    LEXGAN_COMMAND,
    TIMEOUT_SECONDS,
    build_environment,
    listen_without_responding,
    run_replicated_services,
)


def main(start_count: Annotated[int, typer.Option("--starts", help="Starts of each command.")] = 10) -> None:
    """Fail unless every `check` exits with status 0 and every `serve` becomes healthy."""
    with run_replicated_services({}) as services, listen_without_responding() as unresponsive_address:
        addresses = (unresponsive_address, *(broker.address for broker in services.other_brokers))
        settings = services.create_settings(kafka_servers=addresses)
        for start_number in range(1, start_count + 1):
            check_start_time = time.monotonic()
            subprocess.check_output(
                [*LEXGAN_COMMAND, "check"], env=build_environment(settings), timeout=TIMEOUT_SECONDS
            )
            serve_start_time = time.monotonic()
            with ServeProcess(settings, services.directory) as serve_process:
                serve_process.wait_for_healthy_replicas()
                print(
                    f"{start_number} of {start_count}: "
                    f"check passed in {serve_start_time - check_start_time:.1f} s, "
                    f"serve was healthy in {time.monotonic() - serve_start_time:.1f} s",
                    flush=True,
                )


if __name__ == "__main__":
    typer.run(main)
