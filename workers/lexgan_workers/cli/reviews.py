"""The `lexgan reviews` subcommands, which read the review history."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

from typer import Option, Typer

from lexgan.errors import LexganError
from lexgan_workers.cli.help_formatting import Command, CommandGroup
from lexgan_workers.cli.options import SinceOption, UntilOption

app = Typer(name="reviews", cls=CommandGroup, help="Export the history of reviews.", no_args_is_help=True)


@app.command(cls=Command)
def export(
    output_path: Annotated[
        Path | None, Option("--out", metavar="FILE", help="Output file. Default: standard output.")
    ] = None,
    file_format: Annotated[
        Literal["csv", "jsonl"] | None,
        Option("--format", metavar="csv|jsonl", help="Default: jsonl for a .jsonl file, otherwise csv."),
    ] = None,
    reviewer: Annotated[str | None, Option(metavar="NAME", help="Name of the reviewer's token.")] = None,
    since: SinceOption = None,
    until: UntilOption = None,
) -> None:
    """Write every review, undo and revocation, newest first."""
    from lexgan_workers.commands.reviews import export_reviews
    from lexgan_workers.reviews.history import HistoryFilter
    from lexgan_workers.reviews.history_reader import read_history
    from lexgan_workers.settings import load_settings

    is_json_path = output_path and output_path.suffix.lower() in {".jsonl", ".ndjson", ".json"}
    file_format = file_format or ("jsonl" if is_json_path else "csv")
    history_filter = HistoryFilter(reviewer, since=since, until=until)
    # The history is read first, so that an error leaves an existing file unchanged.
    with closing(read_history(load_settings())) as history:
        if not output_path:
            export_reviews(history, history_filter, file_format, sys.stdout)
            return
        try:
            with output_path.open("w", encoding="utf-8", newline="") as output:
                export_reviews(history, history_filter, file_format, output)
        except OSError as error:
            raise LexganError(f"can't write --out {output_path}: {error.strerror}") from None
