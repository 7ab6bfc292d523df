import pytest
import ray
from structlog.testing import capture_logs

from lexgan.errors import LexganError
from lexgan_workers.training import device_selection
from lexgan_workers.training.device_selection import should_use_gpu


@pytest.fixture(autouse=True)
def single_gpu(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(ray, "cluster_resources", lambda: {"GPU": 1})


def test_working_gpu_is_used_only_if_each_worker_gets_one(monkeypatch):
    monkeypatch.setattr(device_selection, "probe_worker_gpu", lambda: None)
    assert [should_use_gpu(device, 1) for device in ("auto", "gpu", "cpu")] == [True, True, False]
    assert not should_use_gpu("auto", 2)
    with pytest.raises(LexganError, match="each of 2 workers, and Ray found 1"):
        should_use_gpu("gpu", 2)


def test_unusable_gpu_gives_a_warning_for_auto_and_an_error_for_gpu(monkeypatch):
    monkeypatch.setattr(device_selection, "probe_worker_gpu", lambda: "the driver is too old")
    with capture_logs() as events:
        assert not should_use_gpu("auto", 1)
    assert [event["reason"] for event in events] == ["the driver is too old"]
    with pytest.raises(LexganError, match=r"--device cpu.*the driver is too old"):
        should_use_gpu("gpu", 1)
