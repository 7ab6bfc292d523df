import json

import pytest
from pydantic import SecretStr

from benchmarks.harness.load_generator import encode_post
from lexgan.errors import LexganError
from lexgan.feeds.messages import Decoder
from lexgan_workers.commands.check import run_check
from lexgan_workers.sockets import LOOPBACK_HOST, find_free_port
from lexgan_workers.stream.preflight import run_preflight_checks


def test_check_previews_100_records_and_writes_nothing(settings, topic_client, texts, run_lexgan):
    post_with_escape_code = b'{"id": "x", "text": "\\u001b[2Jgone"}'
    valid_posts = [encode_post(post_number, texts) for post_number in range(150)]
    topic_client.write_records([post_with_escape_code, b"not JSON", *valid_posts], partition=0)

    result = run_lexgan(settings, "check")

    assert result.returncode == 1
    assert result.stdout.count(": post ") == 99
    assert texts[0] in result.stdout
    assert "\x1b" not in result.stdout
    assert "partition 0 offset 1: rejected" in result.stderr
    assert topic_client.get_committed_offsets() == [0, 0, 0, 0]
    assert not any(any(topic_client.get_end_offsets(topic)) for topic in settings.output_topics)


def test_check_names_a_missing_copy_path_an_account_deletion_and_a_record_that_raises(
    settings, topic_client, capsys, monkeypatch
):
    account_event = {"did": "did:plc:ann", "active": False, "status": "deleted"}
    messages = [
        {"id": "1", "text": "hello", "channel": "news"},
        {"did": "did:plc:ann", "time_us": 1, "kind": "account", "account": account_event},
        {"id": "2", "text": "raises"},
    ]
    topic_client.write_records([json.dumps(message).encode() for message in messages], partition=0)
    original_decode = Decoder.decode

    def decode_or_raise(decoder, value, source):
        return {}[value] if b"raises" in value else original_decode(decoder, value, source)

    monkeypatch.setattr(Decoder, "decode", decode_or_raise)

    run_check(settings.model_copy(update={"copy_fields": ("channel", "chanel")}))

    stdout, stderr = capsys.readouterr()
    assert "deletion of account 'did:plc:ann' on 'bluesky'" in stdout
    assert "offset 2: rejected: processing the record raised KeyError" in stderr
    assert "'chanel'" in stderr
    assert "'channel'" not in stderr


def test_serve_rejects_an_unsupported_format_and_commits_nothing(settings, topic_client, texts, run_lexgan):
    topic_client.write_records([encode_post(0, texts), *[b"\0\0\0\0\x07\x0cavro"] * 300])

    result = run_lexgan(settings, "serve", "--port", find_free_port())

    assert result.returncode == 2
    assert f"records on '{settings.input_topic}' are undecodable" in result.stderr
    assert topic_client.get_committed_offsets() == [0, 0, 0, 0]


def test_error_names_an_unreachable_kafka_address(settings):
    address = f"{LOOPBACK_HOST}:{find_free_port()}"
    overrides = {"kafka_servers": (address,), "kafka_options": {"bootstrap_timeout_ms": 500}}

    with pytest.raises(LexganError, match=f"Kafka at {address}.*ECONNREFUSED"):
        run_preflight_checks(settings.model_copy(update=overrides))


def test_error_names_an_unreachable_redis_address(settings):
    address = f"{LOOPBACK_HOST}:{find_free_port()}"

    with pytest.raises(LexganError, match=f"Redis at {address}"):
        run_preflight_checks(settings.model_copy(update={"redis_url": SecretStr(f"redis://{address}")}))


def test_error_names_every_missing_topic(settings):
    overrides = {"input_topic": "misspelt", "dead_topic": "nonexistent"}

    with pytest.raises(LexganError, match=r"no topic 'misspelt'.*no topic 'nonexistent'"):
        run_preflight_checks(settings.model_copy(update=overrides))


@pytest.mark.parametrize("option_name", ["linger.ms", "enable_auto_commit"])
def test_error_names_an_unknown_or_fixed_client_option(settings, option_name):
    with pytest.raises(LexganError, match=option_name):
        run_preflight_checks(settings.model_copy(update={"kafka_options": {option_name: 1}}))


def test_rejected_transaction_error_suggests_at_least_once_delivery(settings):
    excessive_timeout = {"kafka_options": {"transaction_timeout_ms": 2_000_000_000}}

    with pytest.raises(LexganError, match="at-least-once"):
        run_preflight_checks(settings.model_copy(update=excessive_timeout))
    run_preflight_checks(settings.model_copy(update=excessive_timeout | {"delivery": "at-least-once"}))
