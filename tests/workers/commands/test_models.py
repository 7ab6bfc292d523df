import json
import socket

import pytest
from typer.testing import CliRunner

from lexgan.errors import ModelError
from lexgan.model.artifact import STARTER_DIRECTORY, Model, compute_directory_version
from lexgan_workers.cli import app
from lexgan_workers.commands.promotion_checks import ORDINARY_POSTS_PATH, PromotionRefusedError
from lexgan_workers.settings import load_settings
from lexgan_workers.sockets import LOOPBACK_HOST
from lexgan_workers.storage import model_reloader
from lexgan_workers.storage.model_loader import load_initial_moderator
from lexgan_workers.storage.model_registry import open_model_registry
from lexgan_workers.storage.model_reloader import ModelReloader
from lexgan_workers.storage.object_store import StoreError

STARTER_VERSION = compute_directory_version(STARTER_DIRECTORY)


@pytest.fixture(autouse=True)
def unavailable_kafka(monkeypatch):
    """Point the settings at a reserved port that refuses connections."""
    with socket.socket() as reserved_socket:
        reserved_socket.bind((LOOPBACK_HOST, 0))
        monkeypatch.setenv("LEXGAN_KAFKA_SERVERS", f"{LOOPBACK_HOST}:{reserved_socket.getsockname()[1]}")
        monkeypatch.setenv("LEXGAN_KAFKA_OPTIONS", '{"bootstrap_timeout_ms": 20}')
        monkeypatch.setenv("LEXGAN_MAX_FLAG_RATE", "0.5")
        yield


@pytest.fixture
def store_directory(tmp_path, monkeypatch):
    directory = tmp_path / "the store"
    monkeypatch.setenv("LEXGAN_MODEL_STORE", str(directory))
    return directory


@pytest.fixture
def alternative_version(alternative_model_directory):
    return compute_directory_version(alternative_model_directory)


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def list_version_states():
    return [line.split("\t")[:2] for line in invoke_cli("models", "list").splitlines()]


def corrupt_version(store_directory, version):
    with (store_directory / "versions" / version / "thresholds.json").open("a") as file:
        file.write(" ")


@pytest.mark.parametrize("location_fixture", ["store_directory", "bucket_uri"])
def test_a_rollback_reverts_a_promotion_and_pins_the_model_until_release(
    location_fixture, request, monkeypatch, alternative_model_directory, alternative_version
):
    monkeypatch.setenv("LEXGAN_MODEL_STORE", str(request.getfixturevalue(location_fixture)))
    assert list_version_states() == []
    invoke_cli("models", "promote")
    invoke_cli("models", "promote", alternative_model_directory)
    assert list_version_states() == [[alternative_version, "live"], [STARTER_VERSION, "earlier"]]

    invoke_cli("models", "rollback")
    assert list_version_states() == [[STARTER_VERSION, "pinned"], [alternative_version, "unused"]]
    with pytest.raises(StoreError, match="pinned"):
        invoke_cli("models", "promote", alternative_version)
    with pytest.raises(StoreError, match="no earlier model"):
        invoke_cli("models", "rollback")

    invoke_cli("models", "release")
    invoke_cli("models", "promote", alternative_version)
    assert list_version_states() == [[alternative_version, "live"], [STARTER_VERSION, "earlier"]]


def test_without_traffic_the_flag_rate_is_checked_on_bundled_posts_and_force_is_recorded(
    store_directory, tmp_path, monkeypatch
):
    monkeypatch.delenv("LEXGAN_MAX_FLAG_RATE")
    monkeypatch.setenv("LOGNAME", "ann")
    invoke_cli("models", "promote")
    arguments = ["calibrate", str(ORDINARY_POSTS_PATH), "--review-share", "0.9", "--out", f"{tmp_path}/model"]
    assert "For 0.9%, use 0.009" in CliRunner().invoke(app, arguments).stderr

    with pytest.raises(PromotionRefusedError, match=r"bundled ordinary posts, and max_flag_rate is 0\.1 "):
        invoke_cli("models", "promote", tmp_path / "model")
    assert list_version_states() == [[STARTER_VERSION, "live"]]

    invoke_cli("models", "promote", tmp_path / "model", "--force")
    live_line, earlier_line = invoke_cli("models", "list").splitlines()
    assert f"promoted by ann@{socket.gethostname()}" in live_line
    assert live_line.endswith("with --force")
    assert earlier_line.endswith("UTC")


def test_commands_use_the_live_model_unless_the_model_option_is_set(
    store_directory, alternative_model_directory, alternative_version, tmp_path
):
    posts_path = tmp_path / "posts.txt"
    posts_path.write_text("good morning\n")
    invoke_cli("models", "promote", alternative_model_directory)

    default_verdict = json.loads(invoke_cli("scan", "--all", posts_path))
    overridden_verdict = json.loads(invoke_cli("scan", "--all", posts_path, "--model", STARTER_DIRECTORY))

    assert default_verdict["model"] == alternative_version
    assert overridden_verdict["model"] == STARTER_VERSION


def test_an_invalid_or_missing_model_is_not_stored(store_directory, tmp_path):
    invalid_model = Model.load()
    invalid_model.exported_networks.tensors["d_explain.out.bias"][0] = float("nan")
    invalid_model.save(tmp_path / "invalid")

    with pytest.raises(ModelError, match=r"'d_explain\.out\.bias' contains NaN"):
        invoke_cli("models", "promote", tmp_path / "invalid")
    with pytest.raises(StoreError, match="neither a directory nor a version"):
        invoke_cli("models", "promote", "../missing")
    assert not store_directory.exists()


def test_the_previous_model_serves_until_a_corrupt_live_model_is_repaired(
    store_directory, alternative_model_directory, alternative_version, monkeypatch
):
    monkeypatch.setattr(model_reloader, "INVALID_MODEL_RETRY_SECONDS", 0)
    settings = load_settings()
    invoke_cli("models", "promote")
    reloader = ModelReloader(settings, load_initial_moderator(settings))
    registry = open_model_registry(settings)

    invoke_cli("models", "promote", alternative_model_directory)
    corrupt_version(store_directory, alternative_version)
    reloader._reload_if_changed(registry)
    assert reloader.moderator.version == load_initial_moderator(settings).version == STARTER_VERSION

    invoke_cli("models", "promote", alternative_model_directory)
    reloader._reload_if_changed(registry)
    assert reloader.moderator.version == alternative_version


def test_a_rollback_skips_a_corrupt_version(
    store_directory, alternative_model_directory, alternative_version
):
    for model_directory in (STARTER_DIRECTORY, alternative_model_directory, STARTER_DIRECTORY):
        invoke_cli("models", "promote", model_directory)
    corrupt_version(store_directory, alternative_version)
    (store_directory / "pointers" / "README").write_text("not a pointer")

    invoke_cli("models", "rollback")

    assert open_model_registry(load_settings()).read_pointer().versions == (STARTER_VERSION,)


def test_an_empty_store_raises_an_error_instead_of_loading_the_starter_model(store_directory):
    with pytest.raises(StoreError, match="no live model"):
        load_initial_moderator(load_settings())


def test_a_store_error_contains_the_location_without_its_secrets(monkeypatch):
    with pytest.raises(StoreError, match="LEXGAN_MODEL_STORE"):
        invoke_cli("models", "list")

    monkeypatch.setenv("LEXGAN_MODEL_STORE", "nowhere://key:hunter2@bucket?sig=hunter3")
    with pytest.raises(StoreError, match=r"key:\*\*\*@bucket") as error:
        invoke_cli("models", "list")
    assert "hunter" not in str(error.value)
