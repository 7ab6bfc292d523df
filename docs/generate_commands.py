"""Generates commands.md from the command-line definitions. `make docs` runs it."""

from collections.abc import Iterator
from pathlib import Path

from typer.main import get_command

from lexgan_workers.cli import app
from lexgan_workers.cli.help_formatting import (
    Command,
    CommandGroup,
    format_parameter_help,
    format_parameter_name,
    get_summary,
    get_usage_pieces,
)

PAGE_PATH = Path(__file__).with_name("commands.md")
INTRODUCTION = """\
# Commands

`make docs` generates this page. `lexgan COMMAND --help` gives more detail, and `lexgan --version`
prints the version. Commands also read the [settings](settings.md).

Exit status | Meaning
---|---
0 | Success
1 | Finished, but some input was rejected; standard error lists it
2 | Failure or invalid usage; standard error gives the cause"""

# A parameter's name and help text, mapped to the first command that takes it.
type DocumentedParameters = dict[tuple[str, str], str]


def generate_page() -> str:
    """Return the Markdown of the command reference, with the sections and order of `lexgan --help`."""
    root_group = get_command(app)
    assert isinstance(root_group, CommandGroup)
    blocks = [INTRODUCTION]
    documented_parameters: DocumentedParameters = {}
    for task, commands in root_group.group_commands_by_task().items():
        blocks.append(f"## {task}")
        for name, command in commands.items():
            for full_name, leaf_command in _expand_subcommands(name, command):
                blocks += _format_command(full_name, leaf_command, documented_parameters)
    return "\n\n".join(blocks) + "\n"


def _expand_subcommands(name: str, command: object) -> Iterator[tuple[str, Command]]:
    """Yield `command` with its full name or, if it is a group, each of its subcommands."""
    if isinstance(command, CommandGroup):
        for subcommand_name, subcommand in command.commands.items():
            yield from _expand_subcommands(f"{name} {subcommand_name}", subcommand)
    else:
        assert isinstance(command, Command)
        yield name, command


def _format_command(name: str, command: Command, documented_parameters: DocumentedParameters) -> list[str]:
    """Return the Markdown blocks of one command, and add its new parameters to `documented_parameters`.

    A parameter that an earlier command documents gets a reference to that command instead of a table row.
    """
    rows = []
    shared_parameters_by_command: dict[str, list[str]] = {}
    for parameter in command.params:
        parameter_name = format_parameter_name(parameter)
        help_text = format_parameter_help(parameter)
        first_command_name = documented_parameters.setdefault((parameter_name, help_text), name)
        if first_command_name == name:
            escaped_name = parameter_name.replace("|", r"\|")
            rows.append(f"`{escaped_name}` | {help_text}")
        else:
            name_without_metavar = parameter_name.split()[0]
            shared_parameters_by_command.setdefault(first_command_name, []).append(
                f"`{name_without_metavar}`"
            )

    usage = " ".join(["lexgan", name, *get_usage_pieces(command)])
    references = [
        f"As in `{command_name}`: {', '.join(parameter_names)}."
        for command_name, parameter_names in shared_parameters_by_command.items()
    ]
    table = "\n".join(["Parameter | Description", "---|---", *rows]) if rows else ""
    blocks = [f"### `{usage}`", get_summary(command), table, "\n".join(references)]
    return [block for block in blocks if block]


if __name__ == "__main__":
    PAGE_PATH.write_text(generate_page(), encoding="utf-8")
