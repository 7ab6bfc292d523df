import json
import subprocess
import sys

SETUP_CODE = """
import logging, threading, structlog
from lexgan_workers.kafka.workarounds.log_filter import install_log_filter
from lexgan_workers.logging_config import configure_logging, redirect_ray_output_to_log
from lexgan_workers.settings import Settings
settings = Settings(redis_url="redis://:hunter2@127.0.0.1")
configure_logging(settings)
install_log_filter()
log = structlog.get_logger()
kafka_log = logging.getLogger("kafka.producer")
"""


def capture_log_events(code):
    """Return the events that `code` logs. It runs in a subprocess: logging configuration is global."""
    result = subprocess.run(
        [sys.executable, "-c", SETUP_CODE + code], capture_output=True, text=True, check=True
    )
    assert result.stdout == ""
    return [json.loads(line) for line in result.stderr.splitlines()]


def test_unexpected_exception_is_logged_without_its_message():
    [event] = capture_log_events("threading.Thread(target=lambda: int('the text of a post')).start()")

    assert event["error"] == "ValueError"
    assert event["frames"][-1].endswith("<lambda>")
    assert "text of a post" not in json.dumps(event)


def test_secrets_are_redacted_from_every_logger():
    lexgan_event, kafka_event = capture_log_events(
        "log.info('a', url='x:hunter2@'); kafka_log.error('%s', 'hunter2')"
    )

    assert (lexgan_event["url"], kafka_event["event"]) == ("x:***@", "***")


def test_kafka_debug_records_are_dropped_and_repeated_errors_become_one_warning():
    events = capture_log_events(
        "kafka_log.debug('value=%r', b'post')\nfor _ in range(50): kafka_log.error('no broker')"
    )

    assert [(event["event"], event["level"]) for event in events] == [("no broker", "warning")]


def test_kafka_logs_nothing_at_the_error_level():
    assert (
        capture_log_events("configure_logging(settings, logging.ERROR); kafka_log.error('no broker')") == []
    )


def test_kafka_logs_nothing_if_the_root_logger_has_no_handler():
    assert capture_log_events("logging.getLogger().handlers.clear(); kafka_log.error('no broker')") == []


def test_ray_output_is_converted_to_log_events():
    replica_json = json.dumps({"event": "progress", "level": "info", "posts": 3, "timestamp": "then"})
    output = f"\x1b[36m(ServeReplica:lexgan:stream pid=7)\x1b[0m {replica_json}\n(raylet) hunter2 died\n42"

    replica_event, raylet_event, number_event = capture_log_events(
        f"with redirect_ray_output_to_log(): print({output!r})"
    )

    assert replica_event == json.loads(replica_json)
    assert (raylet_event["event"], raylet_event["line"]) == ("ray_output", "(raylet) *** died")
    assert number_event["line"] == "42"
