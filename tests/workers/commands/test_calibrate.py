import json
from collections import Counter

import pytest
from typer.testing import CliRunner

from lexgan import Moderator
from lexgan.datasets import read_examples
from lexgan.model.artifact import STARTER_DIRECTORY, Model
from lexgan_workers.cli import app
from lexgan_workers.commands.demo import SAMPLE_POSTS_PATH


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def run_calibrate(review_share, output_directory):
    return invoke_cli(
        "calibrate", SAMPLE_POSTS_PATH, "--review-share", review_share, "--out", output_directory
    )


def list_file_names(directory):
    return {path.name for path in directory.iterdir()}


@pytest.fixture(scope="module")
def calibrated_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("calibrated") / "new" / "model"
    assert run_calibrate("4%", output_directory).exit_code == 0
    return output_directory


def test_the_calibrated_model_flags_the_review_share_of_the_sample(calibrated_directory):
    texts = [example.text for example in read_examples(SAMPLE_POSTS_PATH)]
    verdicts = Moderator.load(calibrated_directory).moderate(texts)
    decision_counts = Counter(verdict.decision for verdict in verdicts)
    assert decision_counts["flagged"] == int(0.04 * len(texts))
    assert decision_counts["anomalous"] == int(0.01 * len(texts))


def test_the_output_is_a_complete_new_version_with_the_review_share_and_the_source_card(calibrated_directory):
    model = Model.load(calibrated_directory)
    card = (calibrated_directory / "card.md").read_text()
    assert model.thresholds.review_share == 0.04
    assert model.version != Model.load().version
    assert card.startswith(f"# lexgan model {model.version}")
    assert (STARTER_DIRECTORY / "card.md").read_text() in card
    assert list_file_names(calibrated_directory) == list_file_names(STARTER_DIRECTORY)
    assert list(calibrated_directory.parent.iterdir()) == [calibrated_directory]


def test_evaluate_with_prevalence_uses_the_models_review_share(calibrated_directory, toy_data_directory):
    arguments = ["evaluate", toy_data_directory / "posts.jsonl", "--prevalence", "0.01", "--json"]
    metrics = json.loads(invoke_cli(*arguments, "--model", calibrated_directory).stdout)
    assert (metrics["review_share"], metrics["prevalence"]) == (0.04, 0.01)
    assert {"precision", "recall"} <= metrics.keys()
    assert "needs --review-share" in str(invoke_cli(*arguments).exception)


@pytest.mark.parametrize(
    ("review_share", "expected_error"),
    [("5", "write 0.02 or 2%"), ("nan", "not between"), ("few", "few"), ("0.001", "5,000 posts")],
)
def test_a_review_share_that_is_invalid_or_too_small_for_the_sample_writes_nothing(
    tmp_path, review_share, expected_error
):
    result = run_calibrate(review_share, tmp_path / "model")
    assert expected_error in f"{result.stderr}{result.exception}"
    assert not any(tmp_path.iterdir())


def test_an_existing_model_is_not_overwritten(calibrated_directory):
    assert "not an empty directory" in str(run_calibrate("0.1", calibrated_directory).exception)
