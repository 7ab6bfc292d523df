"""Runs a training job's phases on Ray Train workers, with a checkpoint after every epoch."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import ray
import ray.train
import torch
from ray.train import Checkpoint, CheckpointConfig, FailureConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer, get_device
from ray.util.queue import Queue

from lexgan.errors import LexganError
from lexgan.training.distributed import DistributedContext
from lexgan.training.job import TrainingJob
from lexgan.training.trainer import TrainingState, run_phases
from lexgan_workers.ray_cluster import connect_to_ray, get_ray_address
from lexgan_workers.training.device_selection import TrainingDevice, should_use_gpu
from lexgan_workers.training.local_backend import LocalTorchConfig
from lexgan_workers.training.progress_bar import EpochCallback, open_progress_display

MAX_WORKER_FAILURES = 3
STATE_FILE = "progress.pt"


def run_job(
    job: TrainingJob, worker_count: int, device: TrainingDevice, checkpoint_location: str
) -> TrainingState:
    """Train `job` on Ray, show its progress, and return the final state.

    The run's name contains the job's digest, so only an identical job resumes from `checkpoint_location`.

    Raises:
        LexganError: There are too few usable GPUs for `device="gpu"`, or training fails after its retries.
    """
    with (
        open_progress_display() as on_epoch,
        connect_to_ray(worker_count, log_to_driver=False),
        _relay_epoch_records(on_epoch) as epoch_queue,
    ):
        trainer = _build_trainer(job, worker_count, device, checkpoint_location, epoch_queue)
        try:
            checkpoint = trainer.fit().checkpoint
        except ray.train.TrainingFailedError as error:
            raise LexganError(f"training failed; the same command resumes it: {error}") from error
        except SystemExit:  # on SIGINT, Ray Train exits with status 0
            raise KeyboardInterrupt from None
        assert checkpoint
        return _load_training_state(checkpoint)


@contextmanager
def _relay_epoch_records(on_epoch: EpochCallback) -> Iterator[Queue]:
    """Yield a Ray queue. A thread passes each of its records to `on_epoch` until the block exits."""
    epoch_queue = Queue(actor_options={"num_cpus": 0})

    def relay_records() -> None:
        for record in iter(epoch_queue.get, None):
            on_epoch(record)

    relay_thread = Thread(target=relay_records, daemon=True)
    relay_thread.start()
    try:
        yield epoch_queue
    finally:
        epoch_queue.put(None)
        relay_thread.join()


def _build_trainer(
    job: TrainingJob, worker_count: int, device: TrainingDevice, checkpoint_location: str, epoch_queue: Queue
) -> TorchTrainer:
    # `ray.train.report` blocks until the controller's next poll, whose default period can exceed an epoch.
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.25")
    job_reference = ray.put(job)
    return TorchTrainer(
        lambda: _run_worker(ray.get(job_reference), epoch_queue),
        torch_config=None if get_ray_address() else LocalTorchConfig(),
        scaling_config=ScalingConfig(num_workers=worker_count, use_gpu=should_use_gpu(device, worker_count)),
        run_config=RunConfig(
            name=f"{job.recipe.name}-{job.compute_digest()}",
            storage_path=checkpoint_location,
            failure_config=FailureConfig(max_failures=MAX_WORKER_FAILURES),
            checkpoint_config=CheckpointConfig(num_to_keep=1),
        ),
    )


def _run_worker(job: TrainingJob, epoch_queue: Queue) -> None:
    """Run the training loop on one worker. Rank 0 saves the checkpoints and queues the epoch records."""
    distributed = DistributedContext(get_device())
    checkpoint = ray.train.get_checkpoint()
    context = job.create_context(distributed)
    initial_state = _load_training_state(checkpoint) if checkpoint else None
    if distributed.device.type != "cpu":
        torch.set_default_device(distributed.device)
    elif distributed.world_size > 1:
        _disable_wakeup_preemption()
    for state in run_phases(context, job.recipe.phases, initial_state):
        if distributed.rank == 0:
            _report_checkpoint(state)
            epoch_queue.put(state.history[-1])
        else:
            ray.train.report({})  # a barrier: every worker must call it


def _report_checkpoint(state: TrainingState) -> None:
    with TemporaryDirectory() as checkpoint_directory:
        torch.save(vars(state), Path(checkpoint_directory) / STATE_FILE)
        ray.train.report({}, Checkpoint.from_directory(checkpoint_directory))


def _load_training_state(checkpoint: Checkpoint) -> TrainingState:
    with checkpoint.as_directory() as checkpoint_directory:
        state_path = Path(checkpoint_directory) / STATE_FILE
        return TrainingState(**torch.load(state_path, map_location="cpu", weights_only=True))


def _disable_wakeup_preemption() -> None:
    """Set the `SCHED_BATCH` policy on this process's threads, where the system allows it.

    On busy cores, gloo's threads otherwise preempt one another, and an all-reduce takes six times as long.
    """
    if sys.platform == "linux":
        for thread_directory in Path("/proc/self/task").glob("*"):
            with suppress(OSError):
                os.sched_setscheduler(int(thread_directory.name), os.SCHED_BATCH, os.sched_param(0))
