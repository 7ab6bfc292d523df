import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from lexgan_workers.cli import app
from lexgan_workers.cli.help_formatting import CommandGroup, get_summary

ROOT_GROUP = get_command(app)
GROUPS = {"": ROOT_GROUP, "models": ROOT_GROUP.commands["models"]}
COMMANDS = {
    f"{group_name} {name}".strip(): command
    for group_name, group in GROUPS.items()
    for name, command in group.commands.items()
    if not isinstance(command, CommandGroup)
}


def render_help(command_name):
    result = CliRunner().invoke(app, [*command_name.split(), "--help"], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


@pytest.mark.parametrize("group_name", GROUPS)
def test_group_help_shows_every_summary_untruncated(group_name):
    unwrapped_help = " ".join(render_help(group_name).split())
    for name, command in GROUPS[group_name].commands.items():
        assert get_summary(command).endswith(".")
        assert f" {name} {get_summary(command)}" in unwrapped_help


def test_root_help_groups_the_commands_by_task():
    help_text = render_help("")
    assert re.search(r"^Train and evaluate:\n  train ", help_text, re.MULTILINE)
    assert "Commands:" not in help_text


@pytest.mark.parametrize("command_name", COMMANDS)
def test_every_parameter_has_help_text_and_a_metavar_instead_of_a_type(command_name):
    for parameter in COMMANDS[command_name].params:
        assert parameter.help, parameter.name
        assert parameter.metavar or parameter.is_flag, parameter.name
    assert not re.search(r"[<>{}]|\b(None|str|int|float)\b", render_help(command_name))


@pytest.mark.parametrize(
    "usage",
    [
        "scan FILE... [OPTIONS]",
        "train DATA... --out DIRECTORY [OPTIONS]",
        "retrain [DATA...] [OPTIONS]",
        "check [--help]",
    ],
)
def test_usage_shows_the_arguments_and_the_required_options(usage):
    assert render_help(usage.split()[0]).startswith(f"Usage: lexgan {usage}\n")


@pytest.mark.parametrize("arguments", ["--help", "train --help", "--version"])
def test_help_and_version_import_no_heavy_package(arguments):
    program = "from lexgan_workers.cli import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", program, *arguments.split()]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported_modules = {line.rpartition("|")[2].strip() for line in import_log.splitlines()}
    assert "typer" in imported_modules
    assert not imported_modules & {"kafka", "numpy", "pydantic_settings", "ray", "rich", "torch"}


def test_the_command_reference_is_current():
    generator = runpy.run_path(str(Path(__file__).parents[3] / "docs" / "generate_commands.py"))
    page = generator["PAGE_PATH"].read_text(encoding="utf-8")

    assert page == generator["generate_page"](), "run `make docs`"
    assert all(f"### `lexgan {command_name}" in page for command_name in COMMANDS)
