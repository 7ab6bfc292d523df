import json
import shutil
from dataclasses import replace

import pytest
from safetensors.torch import load, save_file

from lexgan import Moderator
from lexgan.errors import ModelError
from lexgan.model.artifact import MODEL_FILES, STARTER_DIRECTORY, Model, compute_directory_version
from lexgan.model.thresholds import Thresholds


@pytest.fixture
def model_directory(trained_model, tmp_path):
    trained_model.save(tmp_path)
    return tmp_path


def test_saved_model_gives_the_same_verdicts_and_version(trained_model, training_data, model_directory):
    texts = [example.text for example in training_data.labelled[:50]]
    assert Moderator.load(model_directory).moderate(texts) == Moderator(trained_model).moderate(texts)


def test_version_depends_only_on_content(trained_model, model_directory):
    for model in (trained_model, Model.load(model_directory)):
        assert replace(model).version == model.version
        assert replace(model, thresholds=Thresholds(0.9, 0.5)).version != model.version


def test_version_of_an_edited_model_is_the_digest_of_its_files(model_directory):
    (model_directory / "thresholds.json").write_text('{"anomaly":0.5,"rumor":0.9}')
    assert Model.load(model_directory).version == compute_directory_version(model_directory)


def test_saving_the_starter_model_reproduces_its_files(tmp_path):
    Model.load().save(tmp_path)
    assert compute_directory_version(tmp_path) == compute_directory_version(STARTER_DIRECTORY)


@pytest.mark.parametrize("file_name", MODEL_FILES)
def test_truncated_or_missing_file_raises_model_error(model_directory, file_name):
    path = model_directory / file_name
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ModelError, match="corrupt"):
        Model.load(model_directory)
    path.unlink()
    with pytest.raises(ModelError, match=file_name):
        Model.load(model_directory)


def test_tokenizer_of_another_model_is_rejected(model_directory):
    (model_directory / "tokenizer.json").write_bytes((STARTER_DIRECTORY / "tokenizer.json").read_bytes())
    with pytest.raises(ModelError, match=r"corrupt.* has \d+ pieces .* has \d+ vectors"):
        Model.load(model_directory)


@pytest.mark.parametrize("tensor_name", ["memory.words", "memory.lengths"])
def test_story_memory_with_inconsistent_sizes_is_rejected(model_directory, tensor_name):
    weights_path = model_directory / "weights.safetensors"
    tensors = load(weights_path.read_bytes())
    save_file(tensors | {tensor_name: tensors[tensor_name][1:]}, weights_path)
    with pytest.raises(ModelError, match=r"corrupt: the story memory has \d+ .*, expected \d+"):
        Model.load(model_directory)


def test_newer_format_version_asks_for_an_upgrade(model_directory):
    (model_directory / "config.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(ModelError, match=r"format 99.*upgrade"):
        Model.load(model_directory)


def test_starter_model_is_under_20_mb_and_its_card_names_its_version():
    assert sum(path.stat().st_size for path in STARTER_DIRECTORY.iterdir()) < 20_000_000
    assert Model.load().version in (STARTER_DIRECTORY / "card.md").read_text()


@pytest.mark.parametrize(
    ("key", "value"), [("rumor", 50), ("anomaly", -1), ("review_share", 2), ("flagged_share", 7)]
)
def test_threshold_outside_the_unit_interval_is_rejected(tmp_path, key, value):
    shutil.copytree(STARTER_DIRECTORY, tmp_path, dirs_exist_ok=True)
    (tmp_path / "thresholds.json").write_text(json.dumps({"rumor": 0.5, "anomaly": 0.5, key: value}))
    with pytest.raises(ModelError, match=f"{key} {value}.0 is not between 0 and 1"):
        Moderator.load(tmp_path)
