import json
import os
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from urllib.parse import parse_qs, urlsplit

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from benchmarks.harness.services import LEXGAN_COMMAND, build_environment, wait_until
from lexgan_workers.commands import feed_jetstream
from lexgan_workers.commands.feed_jetstream import SUBSCRIBE_EVENTS_PATH
from lexgan_workers.kafka.producer import MessageProducer
from lexgan_workers.sockets import LOOPBACK_HOST, find_free_port

MAX_EVENTS_PER_CONNECTION = 5
START_TIME_US = 1_799_000_000_000_000


def get_time_us(sequence_number):
    """Return a timestamp that three events share, as in one commit. Event 100 is an hour later."""
    return START_TIME_US + sequence_number // 3 + (3600 * 10**6 if sequence_number >= 100 else 0)


def encode_event(protocol, sequence_number):
    commit = {
        "operation": "create",
        "collection": "app.bsky.feed.post",
        "rkey": str(sequence_number),
        "record": {"$type": "app.bsky.feed.post", "text": f"post {sequence_number}"},
    }
    if protocol == "v2":
        payload = {"$type": "network.bsky.jetstream.subscribeEvents#commit", "seq": sequence_number}
        return json.dumps({"$type": "message", "payload": payload | {"did": "did:plc:test"} | commit})
    event = {
        "did": "did:plc:test",
        "time_us": get_time_us(sequence_number),
        "kind": "commit",
        "commit": commit,
    }
    return json.dumps(event | ({"cursor": sequence_number} if protocol == "v1 with cursor" else {}))


@contextmanager
def run_jetstream_server(protocol, retained_numbers):
    """Serve the events `retained_numbers` from each cursor inclusive, a few on each connection."""
    filter_name, rejected_name = ("collections", "wantedCollections")[:: 1 if protocol == "v2" else -1]

    def parse_query(request):
        query = parse_qs(urlsplit(request.path).query)
        return query, int(query.get("cursor", [0])[0])

    def validate_request(connection, request):
        query, cursor = parse_query(request)
        if rejected_name in query or query.get(filter_name) != ["app.bsky.feed.post"]:
            return connection.respond(400, '{"error": "InvalidRequest"}')
        if protocol == "v2" and 0 < cursor < retained_numbers[0]:
            return connection.respond(400, '{"error": "CursorTooOld"}')
        return None

    def send_events(connection):
        _, cursor = parse_query(connection.request)
        get_position = get_time_us if cursor >= 10**15 else int
        pending_numbers = [number for number in retained_numbers if get_position(number) >= cursor]
        for number in pending_numbers[:MAX_EVENTS_PER_CONNECTION]:
            connection.send(encode_event(protocol, number))
        if len(pending_numbers) <= MAX_EVENTS_PER_CONNECTION:
            with suppress(ConnectionClosed):
                connection.recv()

    with serve(send_events, LOOPBACK_HOST, 0, process_request=validate_request) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        path = SUBSCRIBE_EVENTS_PATH if protocol == "v2" else "/subscribe"
        yield f"ws://{LOOPBACK_HOST}:{server.socket.getsockname()[1]}{path}"


@pytest.mark.parametrize("protocol", ["v1", "v1 with cursor", "v2"])
def test_each_event_is_published_once_and_an_expired_cursor_is_logged(
    settings, topic_client, tmp_path, protocol
):
    environment = build_environment(settings)
    environment |= {"XDG_STATE_HOME": os.fspath(tmp_path), "no_proxy": LOOPBACK_HOST}
    retained_numbers = list(range(1, 11))

    def feed_until_published(url, record_count):
        command = [*LEXGAN_COMMAND, "feed", url]
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
            try:
                wait_until(
                    lambda: sum(topic_client.get_end_offsets(settings.input_topic)) >= record_count,
                    f"{record_count} events to be published",
                )
            finally:
                process.send_signal(signal.SIGTERM)
            log_text = process.stderr.read()
        assert process.returncode == 0
        return log_text

    with run_jetstream_server(protocol, retained_numbers) as url:
        first_log = feed_until_published(url, 10)
        retained_numbers += [11, 12]
        second_log = feed_until_published(url, 12)
        retained_numbers[:] = [100]
        last_log = feed_until_published(url, 13)

    keys = sorted(record.key().decode() for record in topic_client.read_records(settings.input_topic))
    assert keys == sorted(f"at://did:plc:test/app.bsky.feed.post/{number}" for number in [*range(1, 13), 100])
    assert "jetstream_gap" not in first_log + second_log
    assert "jetstream_gap" in last_log


def test_a_crash_in_a_batch_repeats_and_loses_no_event(settings, topic_client, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", os.fspath(tmp_path))
    monkeypatch.setenv("no_proxy", LOOPBACK_HOST)
    monkeypatch.setattr(feed_jetstream, "configure_logging", lambda _: None)
    publish = MessageProducer.publish

    def publish_last_message_and_crash(producer, topic, messages):
        if messages:
            publish(producer, topic, messages[-1:])
            raise SystemExit

    monkeypatch.setattr(MessageProducer, "publish", publish_last_message_and_crash)
    with run_jetstream_server("v2", [1, 2, 3]) as url:
        for _ in range(3):
            with pytest.raises(SystemExit):
                feed_jetstream.feed_jetstream(settings, url)

    keys = sorted(record.key().decode() for record in topic_client.read_records(settings.input_topic))
    assert keys == [f"at://did:plc:test/app.bsky.feed.post/{number}" for number in (1, 2, 3)]


def test_unreachable_jetstream_exits_with_status_2(settings, run_lexgan, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", os.fspath(tmp_path))

    result = run_lexgan(settings, "feed", f"ws://{LOOPBACK_HOST}:{find_free_port()}/subscribe")

    assert result.returncode == 2
    assert f"can't feed from {LOOPBACK_HOST}" in result.stderr
