import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from lexgan.errors import LexganError
from lexgan_workers.kafka.clients import build_client_config
from lexgan_workers.settings import Settings, load_settings


@pytest.fixture(autouse=True)
def isolate_environment(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("LEXGAN_")]:
        monkeypatch.delenv(name)


def test_a_variable_takes_precedence_over_the_file(monkeypatch):
    Path("lexgan.toml").write_text('group = "file"\nbatch_size = 7\n[kafka_options]\nlinger_ms = 1\n')
    monkeypatch.setenv("LEXGAN_GROUP", "variable")
    monkeypatch.setenv("LEXGAN_KAFKA_SERVERS", "a:1, b:2")

    settings = load_settings()

    assert settings.group == "variable"
    assert settings.batch_size == 7
    assert settings.kafka_options == {"linger_ms": 1}
    assert settings.kafka_servers == ("a:1", "b:2")


def test_a_file_with_a_byte_order_mark_is_read():
    Path("lexgan.toml").write_text('group = "file"', encoding="utf-8-sig")

    assert load_settings().group == "file"


def test_an_empty_redis_url_disables_the_cache(monkeypatch):
    monkeypatch.setenv("LEXGAN_REDIS_URL", "")

    assert load_settings().redis_url is None


def test_home_and_relative_paths_become_absolute(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))

    settings = Settings(model="~/a", model_store="b")

    assert settings.model == tmp_path / "home" / "a"
    assert settings.model_store.get_secret_value() == str(Path.cwd() / "b")


@pytest.mark.parametrize(
    ("name", "value", "expected_message"),
    [
        ("BATCH_SIZE", "0", "batch_size"),
        ("DELIVERY", "twice", "exactly-once"),
        ("FLAGGED_TOPIC", "no spaces", "flagged_topic"),
        ("FLAGGED_TOPIC", "posts", "^bad settings: the input topic 'posts' is also an output topic"),
        ("KAFKA_OPTIONS", "ssl_password=hunter2", "kafka_options: must be a JSON object"),
        ("KAFKA_CA_FILE", "missing.pem", "kafka_ca_file"),
        ("MAX_FLAG_RATE", "5", "max_flag_rate"),
        ("WEBHOOK_URL", "ftp://hunter2", "webhook_url: must be an http or https URL"),
        ("WEBHOOK_URL", "https://receiver.example/hunter2", "webhook_url needs webhook_secret"),
        ("WEBHOOK_SECRET", "whsec_hunter2", "webhook_secret: must be whsec_ and at least 16 bytes"),
        ("CONFIG", "missing.toml", "missing.toml"),
    ],
)
def test_an_invalid_value_raises_an_error_without_secrets(monkeypatch, name, value, expected_message):
    monkeypatch.setenv(f"LEXGAN_{name}", value)

    with pytest.raises(LexganError, match=expected_message) as error:
        load_settings()

    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "value", "expected_message"),
    [
        ("KAFKA_SECURITY", "SASL_SSL", "needs kafka_username and kafka_password"),
        ("KAFKA_PASSWORD", "hunter2", "kafka_security must be SASL"),
        ("KAFKA_CA_FILE", __file__, "kafka_security must be SSL"),
    ],
)
def test_inconsistent_kafka_settings_fail_only_when_a_client_is_configured(
    monkeypatch, name, value, expected_message
):
    monkeypatch.setenv(f"LEXGAN_{name}", value)
    settings = load_settings()

    with pytest.raises(LexganError, match=expected_message):
        build_client_config(settings)


@pytest.mark.parametrize(("value", "expected_options"), [("", {}), ('{"linger_ms": 2}', {"linger_ms": 2})])
def test_the_kafka_options_variable_replaces_the_whole_table_in_the_file(
    monkeypatch, value, expected_options
):
    Path("lexgan.toml").write_text("[kafka_options]\nclient_id = 'a'\n")
    monkeypatch.setenv("LEXGAN_KAFKA_OPTIONS", value)

    assert load_settings().kafka_options == expected_options


def test_an_unknown_variable_causes_one_warning_without_its_value(monkeypatch, capsys):
    for name, value in {"KAFKA_SERVER": "hunter2", "GROUP": "a", "CONFIG": ""}.items():
        monkeypatch.setenv(f"LEXGAN_{name}", value)

    assert load_settings() == load_settings()

    expected_warning = "lexgan: these variables name no setting, and are ignored: LEXGAN_KAFKA_SERVER\n"
    assert capsys.readouterr().err == expected_warning


def test_an_unknown_key_in_the_file_raises_an_error_with_its_name():
    Path("lexgan.toml").write_text('gruop = "a"')

    with pytest.raises(LexganError, match="gruop"):
        load_settings()


@pytest.mark.parametrize("redis_url", ["redis://user:p%40ss@host:1/0", "redis://host:1?password=p%40ss&db=2"])
def test_every_secret_is_listed_for_redaction_and_absent_from_the_repr(redis_url):
    settings = Settings(
        kafka_security="SASL_SSL",
        kafka_username="worker",
        kafka_password="hunter2",
        kafka_options={"ssl_password": "sesame", "proxy_url": "socks5://me:swordfish@host:1", "linger_ms": 5},
        redis_url=redis_url,
    )

    assert set(settings.secrets) == {"hunter2", "sesame", "swordfish", "p%40ss", "p@ss"}
    assert not any(secret in repr(settings) for secret in settings.secrets)


def test_the_settings_page_matches_the_output_of_make_docs():
    script_globals = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "tabulate_settings.py"))

    assert script_globals["render_page"]() == script_globals["PAGE_PATH"].read_text()
    assert all(field.description for field in Settings.model_fields.values())


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"api_token": "same", "review_tokens": {"ann": "same"}}, "tokens are the same"),
        ({"score_tokens": {"bot": ""}}, "without spaces"),
        ({"feedback_topic": "posts.flagged"}, "must differ from every other topic"),
    ],
)
def test_duplicate_or_empty_tokens_and_shared_topics_are_rejected(overrides, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        Settings(**overrides)


def test_importing_the_settings_imports_no_client_library_or_torch():
    code = "import sys, lexgan_workers.settings; print({'kafka', 'redis', 'ray', 'torch'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
