"""`lexgan models`: lists, promotes, rolls back and unpins the versions in the model store."""

import getpass
import os
import socket
from pathlib import Path

from lexgan_workers.commands.promotion_checks import require_acceptable_flag_rate, require_no_refusal
from lexgan_workers.console_output import sanitize_terminal_text
from lexgan_workers.settings import Settings
from lexgan_workers.storage.model_loader import (
    get_configured_model_directory,
    load_and_validate_model,
    load_latest_valid_model,
    load_validated_version,
)
from lexgan_workers.storage.model_registry import ModelPointer, ModelRegistry
from lexgan_workers.storage.object_store import StoreError, require_object_store


def list_models(settings: Settings) -> None:
    """Print the live version, then the rollback history from newest to oldest, then the other versions."""
    registry = ModelRegistry(require_object_store(settings))
    pointer = registry.read_pointer()
    for version in dict.fromkeys([*reversed(pointer.versions), *registry.list_versions()]):
        columns = [version, _format_version_state(version, pointer), _format_promotion(version, pointer)]
        print(*filter(None, columns), sep="\t")


def _format_version_state(version: str, pointer: ModelPointer) -> str:
    if version == pointer.live_version:
        state = "pinned" if pointer.pinned else "live"
        return f"{state}\t{pointer.written_at:%Y-%m-%d %H:%M:%S} UTC"
    return "earlier" if version in pointer.versions else "unused"


def _format_promotion(version: str, pointer: ModelPointer) -> str:
    descriptions = []
    if promotion := pointer.promotions.get(version):
        descriptions.append(
            f"promoted by {sanitize_terminal_text(promotion.user)} "
            f"at {promotion.promoted_at:%Y-%m-%d %H:%M:%S} UTC{' with --force' if promotion.forced else ''}"
        )
    if version in pointer.rolled_back_versions:
        descriptions.append("rolled back")
    return ", ".join(descriptions)


def promote_model(
    settings: Settings, model: str | None, *, force: bool = False, use_traffic: bool = True
) -> None:
    """Check `model` and make it live. It is a directory, a stored version, or None for `settings.model`.

    Promoting the live model's directory again repairs its stored copy, even while it is pinned. Without
    `use_traffic`, the flag rate is measured on the bundled posts.

    Raises:
        ModelError: `model` fails validation.
        PromotionRefusedError: `force` is false, and `model` flags too many posts or retraining refused it.
        StoreError: `model` does not exist, or another version is pinned.
    """
    object_store = require_object_store(settings)
    registry = ModelRegistry(object_store)
    model_directory = Path(model).expanduser() if model else get_configured_model_directory(settings)
    pointer = registry.read_pointer()
    if is_directory := model_directory.is_dir():
        candidate = load_and_validate_model(model_directory).model
    elif model and model in registry.list_versions():
        candidate = load_validated_version(registry, model).model
    else:
        raise StoreError(f"{model_directory} is neither a directory nor a version in the model store")
    is_live = candidate.version == pointer.live_version
    if pointer.pinned and not is_live:
        raise StoreError(
            f"model {pointer.live_version} is pinned by a rollback: run `lexgan models release` first"
        )
    if not (is_live or force):
        require_no_refusal(object_store, candidate.version)
        require_acceptable_flag_rate(settings, candidate, use_traffic)
    if is_directory:
        registry.add_version(model_directory)
    if not is_live:
        registry.promote_version(pointer, candidate.version, _get_current_user(), forced=force)
    print(f"Model {candidate.version} is live")


def roll_back_model(settings: Settings) -> None:
    """Make the latest valid earlier version live, and pin it."""
    registry = ModelRegistry(require_object_store(settings))
    pointer = registry.read_pointer()
    if not (earlier_versions := pointer.versions[:-1]):
        raise StoreError("there is no earlier model to roll back to")
    version = load_latest_valid_model(registry, earlier_versions).version
    version_index = max(index for index, earlier in enumerate(earlier_versions) if earlier == version)
    registry.roll_back_to(pointer, version_index, _get_current_user())
    print(f"Model {version} is live, and pinned until `lexgan models release`")


def release_pinned_model(settings: Settings) -> None:
    """Remove the pin that a rollback set, so that promotions are allowed again."""
    registry = ModelRegistry(require_object_store(settings))
    pointer = registry.read_pointer()
    if pointer.pinned:
        registry.release_pin(pointer, _get_current_user())
    print("No model is pinned")


def _get_current_user() -> str:
    """Return `USER@HOST`. A container's user may have only a numeric id."""
    try:
        user_name = getpass.getuser()
    except OSError:
        user_name = str(os.getuid())
    return f"{user_name}@{socket.gethostname()}"
