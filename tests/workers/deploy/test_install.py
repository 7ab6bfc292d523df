"""Installs the wheel into a new virtual environment, outside the checkout."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from benchmarks.harness.services import REPOSITORY_ROOT, build_environment
from lexgan_workers.local.stack import create_local_settings

UV_EXECUTABLE = Path(sys.executable).with_name("uv")
COMMAND_TIMEOUT_SECONDS = 900


def run_command(*command, **options):
    """Run `command`, assert that it succeeds, and return its standard output."""
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=COMMAND_TIMEOUT_SECONDS, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


# `services` skips this test if the Kafka and Redis that the demo needs cannot be downloaded.
def test_wheel_without_extras_runs_scan_and_demo_but_not_retrain(services, tmp_path):
    run_command(UV_EXECUTABLE, "build", "--wheel", "--out-dir", tmp_path, REPOSITORY_ROOT)
    [wheel_path] = tmp_path.glob("*.whl")
    file_names = {Path(name).name for name in zipfile.ZipFile(wheel_path).namelist()}
    assert {"weights.safetensors", "review.html", "review.js", "py.typed", "demo_posts.txt"} <= file_names

    venv_directory = tmp_path / "venv"
    constraints_path = REPOSITORY_ROOT / "constraints.txt"
    run_command(UV_EXECUTABLE, "venv", "--python", sys.executable, venv_directory)
    run_command(
        UV_EXECUTABLE,
        "pip",
        "install",
        "--python",
        venv_directory,
        "--constraint",
        constraints_path,
        wheel_path,
    )
    lexgan_executable = venv_directory / "bin" / "lexgan"
    options = {"cwd": tmp_path, "env": build_environment(create_local_settings("127.0.0.1:1", None))}

    scan_output = run_command(
        lexgan_executable, "scan", "-", input="Reports say two hostages escaped", **options
    )
    assert json.loads(scan_output)["tokens"]
    assert "\nflagged " in run_command(lexgan_executable, "demo", **options)
    with pytest.raises(AssertionError, match="install lexgan with its extras"):
        run_command(lexgan_executable, "retrain", **options)
