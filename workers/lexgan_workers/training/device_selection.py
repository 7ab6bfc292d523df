"""Decides whether training runs on GPUs. Ray counts a GPU even if torch can't use it."""

from typing import Literal

import ray
import structlog

from lexgan.errors import LexganError
from lexgan.model.torch_backend import find_gpu_error
from lexgan_workers.ray_cluster import get_ray_address

TrainingDevice = Literal["auto", "cpu", "gpu"]

log = structlog.get_logger()


def should_use_gpu(device: TrainingDevice, worker_count: int) -> bool:
    """Resolve `device` on the connected Ray.

    Raises:
        LexganError: `device` is "gpu", and torch can't use the GPU or a local Ray has too few.
    """
    gpu_count = int(ray.cluster_resources().get("GPU", 0))
    if device == "cpu" or (device == "auto" and gpu_count < worker_count):
        return False
    # A cluster may autoscale its GPU nodes, but a local Ray would wait indefinitely.
    if gpu_count < worker_count and not get_ray_address():
        raise LexganError(
            f"--device gpu needs a GPU for each of {worker_count} workers, and Ray found {gpu_count}"
        )
    if not (gpu_error := probe_worker_gpu()):
        return True
    if device == "gpu":
        raise LexganError(f"torch can't use the GPU, so fix this or pass --device cpu: {gpu_error}")
    log.warning("gpu_unusable", device="cpu", reason=gpu_error)
    return False


def probe_worker_gpu() -> str | None:
    """Run `find_gpu_error` on a node with a GPU, which the driver's node may lack."""
    probe_task = ray.remote(num_cpus=0, num_gpus=1, max_retries=0)(find_gpu_error)
    try:
        return ray.get(probe_task.remote())
    except ray.exceptions.WorkerCrashedError:
        return "the process that initialised CUDA crashed"
