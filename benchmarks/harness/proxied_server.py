"""Runs the application of `lexgan serve` on a local Ray, behind Serve's proxy as on a cluster."""

import signal

import lexgan_workers  # noqa: F401  # Must precede Ray's import to keep Ray on loopback.

# isort: split
import typer
from ray import serve

from lexgan_workers.ray_cluster import connect_to_ray
from lexgan_workers.serving.deployments import build_application
from lexgan_workers.serving.launcher import SERVE_LOGGING_CONFIG
from lexgan_workers.settings import load_settings
from lexgan_workers.signals import run_until_interrupted
from lexgan_workers.sockets import LOOPBACK_HOST


def main(replicas: int = 1, port: int = 8000) -> None:
    with run_until_interrupted(), connect_to_ray(replicas):
        serve.start(http_options={"host": LOOPBACK_HOST, "port": port}, logging_config=SERVE_LOGGING_CONFIG)
        application = build_application(load_settings(), replicas, None, listen_address=None)
        serve.run(application, logging_config=SERVE_LOGGING_CONFIG)
        signal.pause()


if __name__ == "__main__":
    typer.run(main)
