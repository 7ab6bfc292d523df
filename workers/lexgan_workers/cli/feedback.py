"""Commands that retract moderators' reviews and delete stored post text."""

from typing import Annotated

from typer import Argument, BadParameter, Option

from lexgan_workers.cli.options import SinceOption, UntilOption


def revoke(
    reviewer: Annotated[str | None, Option(metavar="NAME", help="Name of the reviewer's token.")] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the reviews, and retract none.")] = False,
) -> None:
    """Retract reviews by reviewer, period or both."""
    if not (reviewer or since or until):
        raise BadParameter("select the reviews with --reviewer, --since or --until")
    if since and until and since >= until:
        raise BadParameter(f"--since {since.isoformat()} must be before --until {until.isoformat()}")

    from lexgan_workers.commands.revoke import revoke_reviews
    from lexgan_workers.console_output import sanitize_terminal_text
    from lexgan_workers.settings import load_settings

    reviews = revoke_reviews(load_settings(), reviewer, since, until, dry_run)
    if dry_run:
        for review in reviews:
            columns = (
                review.created_at.isoformat(timespec="seconds"),
                review.reviewer,
                review.label,
                review.reviewed_post_id,
            )
            print(*(sanitize_terminal_text(str(column)) for column in columns), sep="\t")
    print(f"Reviews {'to retract' if dry_run else 'retracted'}: {len(reviews):,}")


def forget(
    ids: Annotated[list[str], Argument(metavar="ID", help="Post ids, or account ids with --account.")],
    platform: Annotated[
        str | None, Option(metavar="NAME", help="Match only this platform, such as x or mastodon.")
    ] = None,
    account: Annotated[bool, Option("--account", help="Delete all posts with these author ids.")] = False,
) -> None:
    """Delete the stored text of posts or accounts.

    The text is removed from the review queue, Redis, the feedback topic and the archive.
    Reviews stay in force.
    """
    if not all(map(str.strip, ids)):
        raise BadParameter("an ID is empty")

    from lexgan.feeds.post import Deletion
    from lexgan_workers.commands.forget import forget_posts
    from lexgan_workers.settings import load_settings

    deletions = [Deletion(deleted_id, platform, "account" if account else "post") for deleted_id in ids]
    forget_posts(load_settings(), deletions)
    print(f"{'Accounts' if account else 'Posts'} forgotten: {len(ids):,}")
