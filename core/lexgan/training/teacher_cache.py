"""Keeps a teacher's outputs on disk, so that an interrupted run resumes with the same ones."""

from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import safetensors.numpy
import torch

from lexgan.datasets.training_data import TeacherOutputs, TrainingData
from lexgan.training.teacher import run_teacher, select_teacher_inputs


def add_teacher_outputs(
    training_data: TrainingData, model_name: str, device: torch.device, cache_directory: Path | None = None
) -> TrainingData:
    """Return `training_data` with the outputs of the teacher `model_name`, computed unless they are cached.

    Raises:
        LexganError: `model_name` can't be loaded.
    """
    inputs = select_teacher_inputs(training_data)
    digest = sha256(ascii((model_name, inputs)).encode()).hexdigest()[:12]
    cache_path = cache_directory / f"teacher-{digest}.safetensors" if cache_directory else None
    if cache_path and cache_path.exists():
        outputs = TeacherOutputs(inputs.scored_texts, **safetensors.numpy.load_file(cache_path))
        return replace(training_data, teacher_outputs=outputs)
    outputs = run_teacher(model_name, inputs, device)
    if cache_path:
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        partial_path = cache_path.with_suffix(".partial")
        safetensors.numpy.save_file(
            {"logits": outputs.logits, "embeddings": outputs.embeddings}, partial_path
        )
        partial_path.replace(cache_path)
    return replace(training_data, teacher_outputs=outputs)
