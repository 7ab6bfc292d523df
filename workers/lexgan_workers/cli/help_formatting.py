"""The layout of `--help`, which the command reference shares.

Typer's plain-text help truncates summaries, lists commands in one section and shows Python type names.
Its Rich help imports Rich, which is slow.
"""

from typing import TYPE_CHECKING, override

from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

if TYPE_CHECKING:
    from typer import _click


class Command(TyperCommand):
    """A command whose help shows each parameter's metavar instead of its type."""

    @override
    def collect_usage_pieces(self, ctx: _click.Context) -> list[str]:
        return get_usage_pieces(self) or ["[--help]"]  # Typer omits a usage line that has no pieces

    @override
    def format_options(self, ctx: _click.Context, formatter: _click.HelpFormatter) -> None:
        parameters = self.get_params(ctx)
        for heading, parameter_type in ("Arguments", TyperArgument), ("Options", TyperOption):
            rows = [
                (format_parameter_name(parameter), format_parameter_help(parameter))
                for parameter in parameters
                if isinstance(parameter, parameter_type)
            ]
            _write_section(formatter, heading, rows)


class CommandGroup(TyperGroup):
    """A group whose help lists the complete summary of each command, under its `rich_help_panel`."""

    @override
    def format_commands(self, ctx: _click.Context, formatter: _click.HelpFormatter) -> None:
        name_width = max(map(len, self.commands))  # aligns the summaries across sections
        for task, commands in self.group_commands_by_task().items():
            rows = [(name.ljust(name_width), get_summary(command)) for name, command in commands.items()]
            _write_section(formatter, task, rows)

    def group_commands_by_task(self) -> dict[str, dict[str, _click.Command]]:
        """Return the commands by section heading and then by name, in registration order."""
        commands_by_task: dict[str, dict[str, _click.Command]] = {}
        for name, command in self.commands.items():
            task = getattr(command, "rich_help_panel", None) or "Commands"
            commands_by_task.setdefault(task, {})[name] = command
        return commands_by_task


def get_summary(command: _click.Command) -> str:
    """Return the first paragraph of the command's docstring, on one line."""
    first_paragraph = (command.help or "").partition("\n\n")[0]
    return " ".join(first_paragraph.split())


def get_usage_pieces(command: _click.Command) -> list[str]:
    """Return the usage line after the command's name: the arguments, the required options and `[OPTIONS]`."""
    pieces = []
    has_optional_options = False
    for parameter in command.params:
        if parameter.required:
            pieces.append(format_parameter_name(parameter))
        elif isinstance(parameter, TyperArgument):
            pieces.append(f"[{format_parameter_name(parameter)}]")
        else:
            has_optional_options = True
    return [*pieces, "[OPTIONS]"] if has_optional_options else pieces


def format_parameter_name(parameter: _click.Parameter) -> str:
    """Return the parameter as it is typed, such as `FILE...`, `--all` or `--out DIRECTORY`."""
    if isinstance(parameter, TyperOption):
        flag = parameter.opts[0]
        return flag if parameter.is_flag else f"{flag} {parameter.metavar}"
    return f"{parameter.metavar}" if parameter.nargs == 1 else f"{parameter.metavar}..."


def format_parameter_help(parameter: _click.Parameter) -> str:
    """Return the parameter's help text, followed by its default value if it has one."""
    assert isinstance(parameter, TyperArgument | TyperOption)
    help_text = parameter.help or ""
    has_default = parameter.default not in (None, "") and not isinstance(parameter.default, bool)
    return f"{help_text} Default: {parameter.default}." if has_default else help_text


def _write_section(formatter: _click.HelpFormatter, heading: str, rows: list[tuple[str, str]]) -> None:
    if rows:
        with formatter.section(heading):
            formatter.write_dl(rows)
