"""Runs the application of `lexgan serve`, and scales it to each replica count read from standard input."""

import sys

import typer

from lexgan_workers.serving import deployments
from lexgan_workers.serving.launcher import start_ray_serve
from lexgan_workers.settings import load_settings
from lexgan_workers.signals import run_until_interrupted

MAX_REPLICAS = 2


def main(replicas: int = 1, port: int = 8000) -> None:
    settings = load_settings()
    # With a fixed version Serve adds and removes replicas, as its autoscaler does, and replaces none.
    for deployment in (deployments.stream_deployment, deployments.http_deployment):
        deployment._version = "fixed"
    with run_until_interrupted(), start_ray_serve(settings, MAX_REPLICAS, port) as deploy:
        deploy(replicas, None)
        for line in sys.stdin:
            deploy(int(line), None)


if __name__ == "__main__":
    typer.run(main)
