"""Fixtures that train one small model on the toy data, shared by the library's tests."""

import pytest
import torch
from msgspec.structs import replace

from lexgan.datasets import read_examples
from lexgan.datasets.training_data import TrainingData
from lexgan.networks.config import GateConfig
from lexgan.networks.container import Networks
from lexgan.training.embeddings import load_word_vectors
from lexgan.training.job import prepare_job
from lexgan.training.recipes import DEFAULT_RECIPE

torch.set_num_threads(1)


@pytest.fixture(scope="session")
def training_data(toy_data_directory):
    return TrainingData.from_rumor_examples(read_examples(toy_data_directory / "posts.jsonl"))


@pytest.fixture(scope="session")
def word_vectors(toy_data_directory):
    return load_word_vectors(str(toy_data_directory / "vectors.txt"))


@pytest.fixture(scope="session")
def training_job(training_data, word_vectors):
    return prepare_job(DEFAULT_RECIPE, training_data, word_vectors, seed=0)


@pytest.fixture(scope="session")
def format_1_networks(training_job):
    """Untrained networks of the default recipe as format 1 defines it, with fine-tuned embeddings."""
    gate = GateConfig(window_sizes=(1, 2), filter_count=32, pooling="mean")
    changes = {"architecture": "recurrent", "monotone": True, "has_edited_classes": True, "gate": gate}
    config = replace(training_job.network_config, tuned_piece_count=10, **changes)
    networks = Networks(config, training_job.vocabulary.table).eval()
    networks.d_classify.embedding.shift.data[1:] += 0.5
    return networks


@pytest.fixture(scope="session")
def trained_model(training_job):
    return training_job.train_in_process()
