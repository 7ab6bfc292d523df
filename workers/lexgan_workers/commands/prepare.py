"""`lexgan prepare`: creates the topics and the live model version that a first start needs."""

from lexgan_workers.commands.models import promote_model
from lexgan_workers.kafka.admin import create_missing_topics
from lexgan_workers.settings import Settings
from lexgan_workers.storage.model_registry import open_model_registry
from lexgan_workers.stream.preflight import run_preflight_checks


def run_prepare(settings: Settings, partition_count: int) -> None:
    """Create missing topics, promote the configured model if none is live, and run the preflight checks.

    Existing topics and an existing live version are not modified.
    """
    created_topics = create_missing_topics(settings, settings.topics, partition_count)
    print(f"Created {', '.join(created_topics)}" if created_topics else "All topics already exist")
    registry = open_model_registry(settings)
    if registry and not registry.read_pointer().live_version:
        # Traffic that is mostly rumors must not prevent a first start.
        promote_model(settings, None, use_traffic=False)
    run_preflight_checks(settings)
