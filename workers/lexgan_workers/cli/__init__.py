"""The `lexgan` command: its subcommands by task, and the conversion of errors to exit statuses.

Each subcommand imports its implementation when it runs, so that `--help` is instant. It then loads the
settings once and passes them down.
"""

import atexit
import gc
import sys
from collections.abc import Callable
from typing import Annotated

from typer import Exit, Option, Typer

from lexgan.errors import LexganError
from lexgan_workers.cli import claims, feedback, models, reviews, scan, stats, stream, training, webhook
from lexgan_workers.cli.help_formatting import Command, CommandGroup
from lexgan_workers.console_output import EXIT_FAILURE, print_error

_STREAM_TASK = "Run the stream"
_MODEL_STORE_TASK = "Update the live model"
_COMMANDS_BY_TASK: dict[str, list[Callable[..., None]]] = {
    "Score offline": [scan.scan, scan.genes],
    "Run locally": [stream.demo, stream.local],
    _STREAM_TASK: [
        stream.prepare,
        stream.check,
        stream.serve,
        stream.feed,
        stream.replay,
        webhook.redeliver,
        stats.stats,
    ],
    "Train and evaluate": [training.train, training.evaluate, training.calibrate, training.crossvalidate],
    _MODEL_STORE_TASK: [training.retrain, training.backtest],
    "Remove data": [feedback.revoke, feedback.forget],
}

app = Typer(
    name="lexgan",
    cls=CommandGroup,
    help="Flag rumors in a stream of posts, and explain each flag word by word.",
    epilog="Run `lexgan COMMAND --help` for a command's options.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for task, command_functions in _COMMANDS_BY_TASK.items():
    for command_function in command_functions:
        app.command(cls=Command, rich_help_panel=task)(command_function)
app.add_typer(claims.app, rich_help_panel=_STREAM_TASK)
app.add_typer(reviews.app, rich_help_panel=_STREAM_TASK)
app.add_typer(models.app, rich_help_panel=_MODEL_STORE_TASK)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"lexgan {version('lexgan')}")
        raise Exit


@app.callback()
def _parse_global_options(
    show_version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    atexit.register(gc.freeze)  # the garbage collection at exit would take a fifth of a short scan's time
    try:
        app()
    except LexganError as error:
        print_error(str(error))
        sys.exit(EXIT_FAILURE)
    except ModuleNotFoundError as error:
        print_error(
            f"this command requires {error.name}: install lexgan with its extras, `train` and `local`"
        )
        sys.exit(EXIT_FAILURE)
