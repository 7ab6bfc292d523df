import gzip
import json
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from benchmarks.harness.delivery_check import check_delivery
from benchmarks.harness.services import REPOSITORY_ROOT
from lexgan.errors import LexganError
from lexgan.feeds.files import FileReader
from lexgan.feeds.messages import Decoder
from lexgan_workers.cli import app
from lexgan_workers.commands import feed


@pytest.fixture
def published_messages(tmp_path, monkeypatch):
    """Replace the Kafka producer with a stub, and return the list that it appends to."""
    messages = []
    producer = SimpleNamespace(size_limits={"posts": 2**20}, publish=lambda _, batch: messages.extend(batch))
    monkeypatch.setattr(feed, "verify_topic_access", lambda *_, **__: None)
    monkeypatch.setattr(feed, "open_message_producer", lambda *_: nullcontext(producer))
    monkeypatch.chdir(tmp_path)
    return messages


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_csv_without_ids_produces_same_verdicts_as_scan(
    settings, topic_client, run_lexgan, process_pending_records, tmp_path
):
    path = tmp_path / "posts.csv"
    path.write_text('\ufeffText;Author\nsame words;a\nsame words;b\n"two\nlines";c\n')

    assert run_lexgan(settings, "feed", path).returncode == 0
    process_pending_records(settings)

    report = check_delivery(topic_client, path)
    assert report.post_count == 3
    assert report.exactly_once


def test_invalid_and_oversized_records_are_reported_and_others_published(settings, topic_client, run_lexgan):
    limited_settings = settings.model_copy(update={"kafka_options": {"max_request_size": 2000}})
    lines = ['{"id": "1", "text": "hello"}', '{"id": ', json.dumps({"id": "big", "text": "long " * 1000})]

    result = run_lexgan(limited_settings, "feed", "-", input="\n".join(lines))

    assert result.returncode == 1
    assert "line 2" in result.stderr
    assert "post 'big' was not fed" in result.stderr
    assert [record.key() for record in topic_client.read_records(settings.input_topic)] == [b"1"]


def test_each_record_is_decoded_once_and_keyed_by_post_id(published_messages, tmp_path, monkeypatch):
    lines = [b'{"id": "1", "text": "a"}', b'{"delete": {"status": {"id": 5}}}', b'{"limit": {"track": 1}}']
    path = tmp_path / "posts.jsonl"
    path.write_bytes(b"\n".join(lines))
    decoded_lines = []
    original_decode = Decoder.decode

    def record_decode_call(decoder, raw, *arguments):
        decoded_lines.append(raw)
        return original_decode(decoder, raw, *arguments)

    monkeypatch.setattr(Decoder, "decode", record_decode_call)

    assert invoke_cli("feed", path).exit_code == 0

    assert decoded_lines == lines
    assert [message.key for message in published_messages] == [b"1", b"5", None]


def test_truncated_file_publishes_same_records_as_scan_reads(published_messages, tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"Police confirm ten hostages, reports say\n" * 2000)[:-9])

    scan_result = invoke_cli("scan", "--all", "a.gz")
    feed_result = invoke_cli("feed", "a.gz")

    verdict_count = len(scan_result.stdout.splitlines())
    assert (scan_result.exit_code, feed_result.exit_code) == (1, 1)
    assert len(published_messages) == verdict_count
    assert "can't read a.gz" in feed_result.stderr
    assert f"{verdict_count:,} records" in feed_result.stderr


@pytest.mark.usefixtures("published_messages")
def test_missing_file_raises_error():
    with pytest.raises(LexganError, match=r"can't read b\.gz"):
        invoke_cli("feed", "b.gz")


def test_a_page_too_large_for_the_topic_is_split_into_its_posts(published_messages, monkeypatch):
    path = REPOSITORY_ROOT / "tests/core/feeds/samples/twarc-page-500.jsonl.gz"
    monkeypatch.setenv("LEXGAN_COPY_FIELDS", "lang,public_metrics.like_count")
    decoder = Decoder(copy_fields=["lang", "public_metrics.like_count"])

    assert invoke_cli("feed", path).exit_code == 0

    published_posts = [post for message in published_messages for post in decoder.decode(message.value)]
    assert len(published_messages) == 500
    assert published_posts == list(FileReader(decoder).posts(path))
