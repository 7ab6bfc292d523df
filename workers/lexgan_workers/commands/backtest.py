"""`lexgan backtest`: compares the decisions of two models on archived posts."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import msgspec
import pyarrow as pa
from rich.console import Console
from rich.table import Table

from lexgan import Moderator
from lexgan.feeds.post import Post
from lexgan.retraining.backtest import BacktestResult, compare_models
from lexgan.text.story_key import compute_story_key
from lexgan_workers.console_output import print_verdict, sanitize_terminal_text
from lexgan_workers.settings import Settings
from lexgan_workers.storage.archive import Archive
from lexgan_workers.storage.model_loader import load_and_validate_model, load_validated_version
from lexgan_workers.storage.model_registry import ModelRegistry
from lexgan_workers.storage.object_store import StoreError, require_object_store

SCORING_BATCH_SIZE = 4000


def run_backtest(
    settings: Settings,
    models: tuple[str | None, str],
    since: datetime | None,
    until: datetime | None,
    as_json: bool,
) -> None:
    """Print how `models` differ on the posts archived from `since` to `until`.

    Each model is a directory, a stored version, or None for the live version.
    """
    object_store = require_object_store(settings)
    registry = ModelRegistry(object_store)
    archive = Archive(object_store)
    first_moderator = _load_model(registry, models[0])
    second_moderator = _load_model(registry, models[1])
    if not (posts := archive.read_posts(since, until)):
        raise StoreError("the archive has no post in that range: `lexgan retrain` fills it")
    labels_by_story = {
        compute_story_key(record.text): str(record.label) for record in archive.read_feedback().values()
    }
    result = compare_models(first_moderator, second_moderator, _iterate_post_batches(posts), labels_by_story)
    if as_json:
        print(msgspec.json.encode(result).decode())
    else:
        _print_result(result)


def _load_model(registry: ModelRegistry, model: str | None) -> Moderator:
    model = model or registry.get_live_version()
    model_directory = Path(model).expanduser()
    if model_directory.is_dir():
        return load_and_validate_model(model_directory)
    return load_validated_version(registry, model)


def _iterate_post_batches(posts: pa.Table) -> Iterator[list[Post]]:
    for batch in posts.to_batches(SCORING_BATCH_SIZE):
        yield list(map(Post, batch["id"].to_pylist(), batch["text"].to_pylist(), strict=True))


def _print_result(result: BacktestResult) -> None:
    console = Console(highlight=False, markup=False)
    first_version, second_version = result.model_versions
    console.print(f"The models disagree on {result.disagreement_count:,} of {result.post_count:,} posts.")
    table = Table(f"{first_version} down, {second_version} across", *result.decision_counts)
    for decision, counts in result.decision_counts.items():
        table.add_row(decision, *(f"{count:,}" for count in counts.values()))
    console.print(table)
    console.print("Of the reviewed stories, only held-out ones that neither model was trained on count.")
    for version, story_count in zip(result.model_versions, result.exclusively_correct_counts, strict=True):
        console.print(f"Stories on which only {version} agrees with a moderator: {story_count:,}")
    for disagreement in result.largest_disagreements:
        heading = f"{first_version}: {disagreement.first.decision}"
        if disagreement.label:
            heading += f", review label: {sanitize_terminal_text(disagreement.label)}"
        console.print(f"\n{heading}. {second_version}:", style="dim")
        print_verdict(console, disagreement.second)
