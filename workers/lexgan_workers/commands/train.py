"""`lexgan train`: trains a model from files and writes its directory."""

import shutil
from pathlib import Path

from lexgan.model.staging import reserve_output_directory, stage_model_directory
from lexgan.training.job import prepare_job
from lexgan.training.model_card import write_training_report
from lexgan_workers.logging_config import configure_logging
from lexgan_workers.settings import Settings
from lexgan_workers.training.data_loading import TrainingOptions
from lexgan_workers.training.device_selection import TrainingDevice
from lexgan_workers.training.ray_trainer import run_job


def train_model(
    settings: Settings,
    options: TrainingOptions,
    output_directory: Path,
    worker_count: int,
    device: TrainingDevice,
    seed: int,
    checkpoint_location: str | None,
    credit: str,
) -> None:
    """Train a model, or resume an interrupted run, and write it to `output_directory`.

    Until the model is complete, files are written only to the work directory of `reserve_output_directory`
    and to `checkpoint_location`, a directory or URI that defaults to a subdirectory of the former.
    """
    with reserve_output_directory(output_directory) as work_directory:
        recipe, training_data, word_vectors = options.load_inputs()
        default_checkpoint_directory = work_directory / "checkpoints"
        training_data = options.add_teacher(training_data, device, default_checkpoint_directory)
        job = prepare_job(recipe, training_data, word_vectors, seed)
        checkpoint_location = checkpoint_location or str(default_checkpoint_directory)
        if "://" not in checkpoint_location:
            checkpoint_location = str(Path(checkpoint_location).resolve())

        configure_logging(settings)
        state = run_job(job, worker_count, device, checkpoint_location)
        model = job.build_model(state)
        with stage_model_directory(output_directory, work_directory) as staging_directory:
            model.save(staging_directory)
            write_training_report(staging_directory, model, job, state.history, credit)
        shutil.rmtree(default_checkpoint_directory, ignore_errors=True)
    print(f"Wrote model {model.version} to {output_directory.resolve()}")
