"""The `lexgan claims` subcommands, which read and update the claims topic."""

from typing import Annotated

from typer import Argument, Exit, Option, Typer

from lexgan_workers.cli.help_formatting import Command, CommandGroup

app = Typer(
    name="claims", cls=CommandGroup, help="Import, list or remove fact-checked claims.", no_args_is_help=True
)


@app.command("import", cls=Command)
def import_file(
    path: Annotated[
        str, Argument(metavar="FILE", help="ClaimReview JSON, a Fact Check API response, or a table.")
    ],
) -> None:
    """Add or update the claims in a file.

    Replicas then flag the posts that repeat them.
    """
    from lexgan_workers.commands.claims import import_claims
    from lexgan_workers.console_output import RejectionReporter
    from lexgan_workers.settings import load_settings

    rejection_reporter = RejectionReporter()
    import_claims(load_settings(), path, rejection_reporter)
    raise Exit(rejection_reporter.exit_status)


@app.command("list", cls=Command)
def list_stored_claims(as_json: Annotated[bool, Option("--json", help="Print JSON Lines.")] = False) -> None:
    """Print each claim's id, rating, text and URL."""
    from lexgan_workers.commands.claims import list_claims
    from lexgan_workers.settings import load_settings

    list_claims(load_settings(), as_json)


@app.command(cls=Command)
def remove(claim_ids: Annotated[list[str], Argument(metavar="ID", help="Claim id.")]) -> None:
    """Remove claims."""
    from lexgan_workers.commands.claims import remove_claims
    from lexgan_workers.settings import load_settings

    remove_claims(load_settings(), claim_ids)
