import gc
import json
import os
import random
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings
from moto.server import ThreadedMotoServer
from pyarrow import fs

from lexgan.model.artifact import Model
from lexgan.model.export import export_networks

SECOND_GROUP_DIRECTORIES = {"training", "local", "feedback"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test whose service or data is missing")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Divide the tests into two xdist groups of similar duration. Most that use Kafka are in the first."""
    for item in items:
        if item.path.parent.name == "deploy":
            item.add_marker(pytest.mark.deploy)
        is_first = "services" in item.fixturenames and item.path.parent.name not in SECOND_GROUP_DIRECTORIES
        item.add_marker(pytest.mark.xdist_group("first" if is_first else "second"))


def pytest_collection_finish():
    """Exclude the imported libraries from garbage collection, which each `RetryingThread` retry runs."""
    gc.freeze()


@pytest.fixture(scope="session")
def skip_unavailable(pytestconfig):
    """Return a function that skips the test with a reason, or fails it under --no-skips."""
    return pytest.fail if pytestconfig.getoption("--no-skips") else pytest.skip


@pytest.fixture(scope="session")
def find_dataset(skip_unavailable):
    """Return a function that gives the path of a public data set in the directory TEST_DATA."""

    def get_dataset_path(file_name):
        data_directory = os.environ.get("TEST_DATA")
        if not data_directory or not (Path(data_directory) / file_name).exists():
            skip_unavailable(f"{file_name} is not shipped with the project: set TEST_DATA to its directory")
        return Path(data_directory) / file_name

    return get_dataset_path


@pytest.fixture(scope="session")
def toy_data_directory(tmp_path_factory):
    """Return a directory of easily learned synthetic data: posts, their word vectors, and gene sequences."""
    directory = tmp_path_factory.mktemp("toy")
    rng = random.Random(0)
    cue_words = {
        "rumor": ["reportedly", "unconfirmed", "allegedly"],
        "non-rumor": ["lovely", "thanks", "cheers"],
    }
    filler_words = [f"w{index}" for index in range(40)]
    with (directory / "posts.jsonl").open("w") as posts_file:
        for index in range(600):
            label = rng.choice(list(cue_words))
            start_index = rng.randrange(30)
            words = filler_words[start_index : start_index + rng.randint(4, 10)]
            words.insert(rng.randrange(len(words)), rng.choice(cue_words[label]))
            post = {"text": " ".join(words), "label": label, "event": f"e{index % 2}"}
            print(json.dumps(post), file=posts_file)
    with (directory / "vectors.txt").open("w") as vectors_file:
        for word in [*filler_words, *cue_words["rumor"], *cue_words["non-rumor"], "zut", "alors", "merci"]:
            print(word, *(round(rng.gauss(0, 1), 3) for _ in range(12)), file=vectors_file)
    with (directory / "genes.csv").open("w") as genes_file:
        print("sequence,label,split", file=genes_file)
        for index in range(600):
            label = rng.choice(["site", "none"])
            flank = "".join(rng.choices("ACGT", k=6))
            motif = "GTAAGT" if label == "site" else "CCCTCC"
            print(f"{flank}{motif},{label},{'train' if index % 6 else 'test'}", file=genes_file)
    return directory


@pytest.fixture
def bucket_uri(monkeypatch):
    """Yield the URI of an empty bucket on a mock S3 server on loopback."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    address = f"127.0.0.1:{server.get_host_and_port()[1]}"
    uri = f"s3://runs?endpoint_override={address}&scheme=http&region=us-east-1&allow_bucket_creation=true"
    file_system, _ = fs.FileSystem.from_uri(uri)
    file_system.create_dir("runs")
    yield uri
    file_system.delete_dir_contents("runs")
    server.stop()


@pytest.fixture(scope="session")
def alternative_model_directory(tmp_path_factory):
    """Return the directory of a model whose rumor scores all differ from the starter model's."""
    model = Model.load()
    model.networks.d_classify.log_priors.data += 1
    model_directory = tmp_path_factory.mktemp("alternative")
    replace(model, exported_networks=export_networks(model.networks)).save(model_directory)
    return model_directory
