"""Measures a replica's memory and health during a broker outage, with the default settings.

python -m benchmarks.stream.outage DATA
"""

import time
from http import HTTPStatus
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.harness.input_data import read_distinct_texts
from benchmarks.harness.services import run_services
from benchmarks.stream.faults import SystemUnderTest, run_fault_schedule

WARM_UP_SECONDS = 5
SAMPLE_INTERVAL_SECONDS = 5
MAX_MEMORY_GROWTH_MEGABYTES = 20


def main(
    posts_path: Annotated[Path, typer.Argument(metavar="DATA", help="A file of posts.")],
    outage_seconds: Annotated[int, typer.Option("--seconds", help="Duration of the outage.")] = 60,
    posts_per_second: Annotated[int, typer.Option("--rate", help="Posts per second.")] = 2000,
) -> None:
    """Exit with status 1 unless memory is bounded, /healthz returns 503, and each post gets one verdict."""
    health_statuses: list[int] = []
    rss_megabytes: list[float] = []

    def inject_broker_outage(system: SystemUnderTest) -> None:
        time.sleep(WARM_UP_SECONDS)
        replica_process = system.choose_replica_process()
        system.services.kafka.stop()
        stop_time = time.monotonic()
        while (elapsed_seconds := time.monotonic() - stop_time) < outage_seconds:
            status, _ = system.serve_process.send_request("/healthz")
            health_statuses.append(status)
            rss_megabytes.append(replica_process.memory_info().rss / 1e6)
            print(
                f"{elapsed_seconds:4.0f} s: /healthz {status}, {rss_megabytes[-1]:.1f} MB, "
                f"{replica_process.num_threads()} threads, {replica_process.num_fds()} open files"
            )
            time.sleep(SAMPLE_INTERVAL_SECONDS)
        system.services.kafka.start()
        restart_time = time.monotonic()
        system.wait_for_recovery()
        print(f"Recovered {time.monotonic() - restart_time:.0f} s after the broker restarted")

    texts = read_distinct_texts(posts_path)
    with run_services() as services:
        settings = services.create_settings()
        report = run_fault_schedule(
            services, settings, texts, [inject_broker_outage], posts_per_second=posts_per_second
        )
    growth_megabytes = max(rss_megabytes) - rss_megabytes[0]
    print(f"Memory grew by {growth_megabytes:.1f} MB. {report}")
    is_outage_reported = health_statuses[-1] == HTTPStatus.SERVICE_UNAVAILABLE
    is_memory_bounded = growth_megabytes < MAX_MEMORY_GROWTH_MEGABYTES
    raise typer.Exit(0 if report.exactly_once and is_outage_reported and is_memory_bounded else 1)


if __name__ == "__main__":
    typer.run(main)
