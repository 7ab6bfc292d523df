"""Fixtures that install the deployment tools and build the Kustomize overlays."""

import subprocess
from functools import cache

import pytest
import yaml

from benchmarks.harness.services import REPOSITORY_ROOT, TIMEOUT_SECONDS
from lexgan_workers.local.downloads import DownloadError, install_from_conda_forge

CONDA_PACKAGES = (
    "kubernetes-server",
    "kubernetes-client",
    "etcd",
    "kustomize",
    "docker-compose",
    "prometheus",
)


@pytest.fixture(scope="session")
def tools_directory(skip_unavailable):
    """Return the directory that holds the executables of `CONDA_PACKAGES`."""
    try:
        return install_from_conda_forge("Kubernetes tools", *CONDA_PACKAGES) / "bin"
    except DownloadError as error:
        skip_unavailable(str(error))


@pytest.fixture(scope="session")
def build_overlay(tools_directory):
    """Return a function that builds the named overlay, and returns its resources."""

    @cache
    def run_kustomize(overlay_name):
        command = [
            tools_directory / "kustomize",
            "build",
            REPOSITORY_ROOT / "k8s" / "overlays" / overlay_name,
        ]
        return list(yaml.safe_load_all(subprocess.check_output(command, timeout=TIMEOUT_SECONDS)))

    return run_kustomize
