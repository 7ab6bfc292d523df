"""Runs a Ray head and a worker node on loopback. Each line on standard input replaces the worker."""

import sys
from pathlib import Path

import lexgan_workers  # noqa: F401  # Must precede Ray's import to keep Ray on loopback.

# isort: split
import psutil
import typer
from ray.cluster_utils import Cluster

from benchmarks.harness.services import kill_processes
from lexgan_workers.ray_cluster import isolate_local_ray
from lexgan_workers.sockets import LOOPBACK_HOST, find_free_port

WORKER_CPU_COUNT = 4


def main(home_directory: Path, dashboard_port: int) -> None:
    with isolate_local_ray(home_directory):
        cluster = Cluster()
        # As on Kubernetes, the head has no CPUs and so runs no stream replica.
        cluster.add_node(
            num_cpus=0,
            dashboard_agent_listen_port=find_free_port(),
            include_dashboard=True,
            dashboard_host=LOOPBACK_HOST,
            dashboard_port=dashboard_port,
        )
        while True:
            worker = cluster.add_node(num_cpus=WORKER_CPU_COUNT, dashboard_agent_listen_port=find_free_port())
            print("ready", flush=True)
            if not sys.stdin.readline():
                return
            parents = [psutil.Process(process.pid) for _, process in worker.live_processes()]
            descendants = [child for parent in parents for child in parent.children(recursive=True)]
            kill_processes([*parents, *descendants])


if __name__ == "__main__":
    typer.run(main)
