"""The command that recovers the webhook's set-aside events."""

from typing import Annotated

from typer import Exit, Option


def redeliver(
    dry_run: Annotated[bool, Option("--dry-run", help="List the events, and send none.")] = False,
) -> None:
    """Send the webhook's set-aside events again.

    An event is discarded if its post has a later one. The exit status is 1 if any is refused again.
    """
    from lexgan_workers.commands.redeliver import redeliver_events
    from lexgan_workers.settings import load_settings

    raise Exit(redeliver_events(load_settings(), dry_run))
