import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from typer.main import get_command
from typer.testing import CliRunner

from lexgan_workers.cli import app
from lexgan_workers.console_output import COMMAND_LINE_NAMES
from lexgan_workers.settings import Settings

LEXGAN_EXECUTABLE = Path(sys.executable).with_name("lexgan")
TIMEOUT_SECONDS = 120


def test_version_prints_the_installed_version():
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.stdout) == (0, f"lexgan {version('lexgan')}\n")


def test_a_library_error_exits_with_status_2_and_names_the_flag(tmp_path):
    data_path = tmp_path / "posts.csv"
    data_path.write_text("text,label\nfirst,red\nsecond,blue\n")
    command = [LEXGAN_EXECUTABLE, "evaluate", data_path]

    process = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)

    assert process.returncode == 2
    assert process.stderr.startswith("lexgan: ")
    assert "--rumor-label" in process.stderr
    assert "rumor_label" not in process.stderr


def test_every_translated_name_is_an_existing_flag_or_variable():
    commands = get_command(app).commands.values()
    flags = {flag for command in commands for parameter in command.params for flag in parameter.opts}
    variables = {f"LEXGAN_{name.upper()}" for name in Settings.model_fields}
    assert set(COMMAND_LINE_NAMES.values()) <= flags | variables
