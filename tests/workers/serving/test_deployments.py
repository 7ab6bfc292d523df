from lexgan_workers.commands.models import promote_model
from lexgan_workers.serving import deployments
from lexgan_workers.settings import Settings


def test_a_replica_waits_for_an_unavailable_model_store(moderator, tmp_path, monkeypatch):
    settings = Settings(model_store=str(tmp_path))
    retry_delays = []

    def restore_store_after_three_retries(delay_seconds):
        retry_delays.append(delay_seconds)
        if len(retry_delays) == 3:
            promote_model(settings, None, force=True)

    monkeypatch.setattr(deployments, "sleep", restore_store_after_three_retries)

    assert deployments._wait_for_initial_moderator(settings).version == moderator.version
    assert len(retry_delays) == 3
