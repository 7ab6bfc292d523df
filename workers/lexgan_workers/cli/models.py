"""The `lexgan models` subcommands, which read and update the model store."""

from typing import Annotated

from typer import Argument, Option, Typer

from lexgan_workers.cli.help_formatting import Command, CommandGroup

app = Typer(
    name="models",
    cls=CommandGroup,
    help="List, promote or roll back the models in LEXGAN_MODEL_STORE.",
    no_args_is_help=True,
)


@app.command("list", cls=Command)
def list_versions() -> None:
    """List the stored versions, the live one first, and who promoted each."""
    from lexgan_workers.commands.models import list_models
    from lexgan_workers.settings import load_settings

    list_models(load_settings())


@app.command(cls=Command)
def promote(
    model: Annotated[
        str | None,
        Argument(metavar="MODEL", help="Directory or stored version. Default: LEXGAN_MODEL or the starter."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Promote a model that the checks would refuse.")] = False,
) -> None:
    """Check a model and make it live.

    A model is refused if it flags more than LEXGAN_MAX_FLAG_RATE of recent traffic, or if retraining refused
    it. Replicas load it without a restart.
    """
    from lexgan_workers.commands.models import promote_model
    from lexgan_workers.settings import load_settings

    promote_model(load_settings(), model, force=force)


@app.command(cls=Command)
def rollback() -> None:
    """Restore the previous live model and pin it.

    The removed model's unreviewed flags leave the review queue.
    """
    from lexgan_workers.commands.models import roll_back_model
    from lexgan_workers.settings import load_settings

    roll_back_model(load_settings())


@app.command(cls=Command)
def release() -> None:
    """Unpin the live model, allowing promotions again."""
    from lexgan_workers.commands.models import release_pinned_model
    from lexgan_workers.settings import load_settings

    release_pinned_model(load_settings())
