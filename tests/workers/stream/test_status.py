import json
from types import SimpleNamespace

from lexgan_workers.stream import status


def test_health_requires_recent_progress_and_retrying_is_unhealthy_but_not_stalled(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(status, "time", SimpleNamespace(monotonic=lambda: clock.now))
    stats = status.StreamStats(stall_seconds=30, get_model_version=lambda: "v1", max_flag_rate=0.1)
    assert not stats.get_status().healthy

    stats.record_progress()
    clock.now += 29
    assert stats.get_status().healthy

    clock.now += 2
    assert (stats.get_status().healthy, stats.get_stalled_seconds()) == (False, 31)

    stats.record_interruption(ConnectionError())
    assert (stats.get_status().healthy, stats.get_stalled_seconds()) == (False, 0)


def test_first_aborted_batch_is_reported_as_a_number():
    stats = status.StreamStats(stall_seconds=30, get_model_version=lambda: "v1", max_flag_rate=0.1)

    stats.record_commit_attempt()
    stats.record_interruption(ConnectionError())

    assert json.dumps(stats.get_status().get_public_summary()["counts"]["aborted"]) == "1"
