"""Selection, loading and validation of the model to serve."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import structlog

from lexgan import Moderator
from lexgan.errors import ModelError
from lexgan.model.artifact import STARTER_DIRECTORY
from lexgan.model.inference_session import Device
from lexgan_workers.settings import Settings
from lexgan_workers.storage.model_registry import ModelRegistry, open_model_registry

SMOKE_TEST_TEXTS = ("Police say two hostages have escaped", "good morning everyone", "¿Qué tal? 🙂", "")

log = structlog.get_logger()


def get_configured_model_directory(settings: Settings) -> Path:
    """Return `settings.model`, or the starter model's directory if that is not set."""
    return settings.model or STARTER_DIRECTORY


@contextmanager
def resolve_model_directory(settings: Settings, model_directory: Path | None = None) -> Iterator[Path]:
    """Yield `model_directory`, else a download of the store's live version, else the configured directory."""
    if model_directory:
        yield model_directory.expanduser()
    elif registry := open_model_registry(settings):
        with registry.download_version(registry.get_live_version()) as download_directory:
            yield download_directory
    else:
        yield get_configured_model_directory(settings)


def load_and_validate_model(
    model_directory: Path, device: Device = "cpu", reranker_model: str | None = None
) -> Moderator:
    """Load the model in `model_directory` and run a smoke test.

    Raises:
        ModelError: The model can't be loaded, or scoring fails.
    """
    moderator = Moderator.load(model_directory, device, reranker_model)
    try:
        scores = moderator.score(SMOKE_TEST_TEXTS)
    except (ArithmeticError, LookupError, RuntimeError, ValueError) as error:
        raise ModelError(f"model {moderator.version}: scoring failed: {error}") from error
    for score in scores:
        for name, value in ("rumor", score.rumor), ("anomaly", score.anomaly):
            if not 0 <= value <= 1:
                raise ModelError(f"model {moderator.version}: {name} score {value} is not between 0 and 1")
    return moderator


def load_validated_version(
    registry: ModelRegistry, version: str, device: Device = "cpu", reranker_model: str | None = None
) -> Moderator:
    """Download, load and validate `version`. Raise ModelError if it is missing, corrupt or invalid."""
    with registry.download_version(version) as model_directory:
        return load_and_validate_model(model_directory, device, reranker_model)


def load_latest_valid_model(
    registry: ModelRegistry,
    versions: Sequence[str],
    device: Device = "cpu",
    reranker_model: str | None = None,
) -> Moderator:
    """Load the last of `versions` that passes validation. If none does, raise the error of the first."""
    for version in reversed(versions[1:]):
        try:
            return load_validated_version(registry, version, device, reranker_model)
        except ModelError as error:
            log.error("model_refused", model=version, reason=str(error))
    return load_validated_version(registry, versions[0], device, reranker_model)


def load_initial_moderator(settings: Settings) -> Moderator:
    """Load the model with which a replica starts.

    If the live version is invalid, load the latest valid one, which running replicas have also kept.
    """
    if registry := open_model_registry(settings):
        return load_latest_valid_model(
            registry, registry.get_version_history(), settings.device, settings.reranker_model
        )
    return load_and_validate_model(
        get_configured_model_directory(settings), settings.device, settings.reranker_model
    )
