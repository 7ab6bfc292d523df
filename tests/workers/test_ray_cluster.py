import pytest

from lexgan_workers import ray_cluster
from lexgan_workers.ray_cluster import connect_to_ray, get_ray_address


@pytest.mark.parametrize(("value", "expected_address"), [("", None), ("127.0.0.1:6379", "127.0.0.1:6379")])
def test_an_empty_ray_address_counts_as_unset(monkeypatch, value, expected_address):
    monkeypatch.setenv("RAY_ADDRESS", value)

    assert get_ray_address() == expected_address


def test_ray_is_not_started_if_its_private_sigterm_function_is_missing(monkeypatch):
    monkeypatch.delattr(ray_cluster.ray_utils, "set_sigterm_handler")
    monkeypatch.setattr(ray_cluster.ray, "init", lambda *_, **__: pytest.fail("ray.init was called"))

    with pytest.raises(AssertionError, match="set_sigterm_handler"), connect_to_ray(cpu_count=1):
        pass
