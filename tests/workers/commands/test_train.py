"""`lexgan train` on a local Ray, and the commands that use the trained models."""

import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from pyarrow import fs
from typer.testing import CliRunner

from lexgan.model.artifact import Model
from lexgan_workers.cli import app

LEXGAN_EXECUTABLE = str(Path(sys.executable).with_name("lexgan"))
TRAINING_TIMEOUT_SECONDS = 300
PROCESS_EXIT_TIMEOUT_SECONDS = 30


def run_cli_subprocess(*arguments):
    command = [LEXGAN_EXECUTABLE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=TRAINING_TIMEOUT_SECONDS)


def invoke_cli(*arguments):
    """Run a command that does not start Ray in this process."""
    return CliRunner().invoke(app, list(map(str, arguments)))


def build_train_arguments(data_directory, output_directory):
    options = ["--workers", "2", "--vectors", data_directory / "vectors.txt"]
    return ["train", data_directory / "posts.jsonl", *options, "--out", output_directory]


def kill_train_worker(driver_pid):
    children = psutil.Process(driver_pid).children(recursive=True)
    next(child for child in children if "RayTrainWorker" in " ".join(child.cmdline())).kill()


@pytest.fixture(scope="module")
def model_directory(toy_data_directory, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("trained") / "model"
    process = run_cli_subprocess(*build_train_arguments(toy_data_directory, output_directory))
    assert process.returncode == 0, process.stderr
    return output_directory


def test_two_workers_write_a_complete_model_and_verify_their_weights_after_every_phase(model_directory):
    assert {"card.md", "curves.png", "metrics.json"} <= {path.name for path in model_directory.iterdir()}
    assert list(model_directory.parent.iterdir()) == [model_directory]
    history = json.loads((model_directory / "metrics.json").read_text())["history"]
    verified_phases = [record["phase"] for record in history if "weights" in record]
    assert verified_phases == ["all four", "gate", "D_explain"]


def test_evaluate_prints_the_metrics_and_plots_a_report(toy_data_directory, model_directory, tmp_path):
    data_path = toy_data_directory / "posts.jsonl"
    report_path = tmp_path / "report.png"
    result = invoke_cli("evaluate", data_path, "--model", model_directory, "--json", "--report", report_path)
    metrics = json.loads(result.stdout)
    assert min(metrics["macro_f1"], metrics["accuracy"], metrics["auroc"]) > 0.9
    assert report_path.exists()


def test_a_killed_worker_resumes_from_object_storage_and_reproduces_the_seeded_model(
    toy_data_directory, model_directory, bucket_uri, tmp_path
):
    arguments = build_train_arguments(toy_data_directory, tmp_path / "model")
    command = [LEXGAN_EXECUTABLE, *arguments, "--storage", bucket_uri]
    finished_epochs = []
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr:
            if "epoch_finished" in line:
                event = json.loads(line)
                finished_epochs.append((event["phase"], event["epoch"]))
                if len(finished_epochs) == 3:
                    kill_train_worker(process.pid)

    assert process.returncode == 0
    assert finished_epochs.count(("all four", 1)) == 1
    assert Model.load(tmp_path / "model").version == Model.load(model_directory).version
    file_system, _ = fs.FileSystem.from_uri(bucket_uri)
    stored_files = file_system.get_file_info(fs.FileSelector("runs", recursive=True))
    assert "progress.pt" in {file.base_name for file in stored_files}


def test_an_existing_model_is_not_overwritten(toy_data_directory, model_directory):
    process = run_cli_subprocess(*build_train_arguments(toy_data_directory, model_directory))
    assert process.returncode == 2
    assert "not an empty directory" in process.stderr


def test_gene_training_resumes_after_sigterm_and_the_model_classifies_sequences(toy_data_directory, tmp_path):
    data_path = toy_data_directory / "genes.csv"
    output_directory = tmp_path / "genes"
    arguments = ["train", data_path, "--out", output_directory]
    with subprocess.Popen([LEXGAN_EXECUTABLE, *arguments], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if '"epoch": 3' in line)
        children = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        assert "interrupted" in process.stderr.read()
    assert process.returncode == 2
    _, remaining_children = psutil.wait_procs(children, PROCESS_EXIT_TIMEOUT_SECONDS)
    assert [child for child in remaining_children if child.status() != psutil.STATUS_ZOMBIE] == []

    resumed_process = run_cli_subprocess(*arguments)
    assert resumed_process.returncode == 0, resumed_process.stderr
    assert '"phase": "all four", "epoch": 1,' not in resumed_process.stderr

    invalid_data_path = tmp_path / "short_sequence.csv"
    invalid_data_path.write_text(data_path.read_text() + "ACGT,site,test\n")
    result = invoke_cli("evaluate", invalid_data_path, "--model", output_directory, "--json")
    assert result.exit_code == 1
    assert "has 4 letters" in result.stderr
    metrics = json.loads(result.stdout)
    assert (metrics["examples"], metrics["classes"]) == (100, ["none", "site"])
    verdict = json.loads(invoke_cli("genes", "ACGTACGTAAGT", "--model", output_directory).stdout)
    assert verdict["label"] == "site"
