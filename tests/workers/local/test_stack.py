import os
import re
import signal
import subprocess

import psutil
import pytest

from benchmarks.harness.services import LEXGAN_COMMAND, build_environment
from lexgan_workers.local.downloads import find_java_executable, find_redis_executable
from lexgan_workers.local.stack import PASSED_TOPIC, create_local_settings
from lexgan_workers.sockets import LOOPBACK_HOST, find_free_port
from lexgan_workers.stream.preflight import run_preflight_checks

pytestmark = pytest.mark.usefixtures("services")
SETTINGS_WITHOUT_BROKER = create_local_settings(f"{LOOPBACK_HOST}:{find_free_port()}", None)


def test_local_creates_the_topics_listens_on_loopback_and_cleans_up_after_sigint(tmp_path):
    kafka_port = find_free_port()
    command = [
        *LEXGAN_COMMAND,
        "local",
        "--kafka-port",
        str(kafka_port),
        "--redis-port",
        str(find_free_port()),
    ]
    environment = build_environment(SETTINGS_WITHOUT_BROKER) | {"TMPDIR": os.fspath(tmp_path)}
    local_settings = create_local_settings(f"{LOOPBACK_HOST}:{kafka_port}", None, passed_topic=PASSED_TOPIC)

    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("ready" in line for line in process.stdout)
            children = psutil.Process(process.pid).children(recursive=True)
            bound_hosts = {
                connection.laddr.ip for child in children for connection in child.net_connections()
            }
            run_preflight_checks(local_settings)
        finally:
            process.send_signal(signal.SIGINT)

    assert process.returncode == 0
    assert len(children) == 2
    assert bound_hosts == {LOOPBACK_HOST}
    assert not any(child.is_running() for child in children)
    assert not any(tmp_path.iterdir())


def test_local_names_the_flag_of_a_port_in_use(services, run_lexgan):
    result = run_lexgan(SETTINGS_WITHOUT_BROKER, "local", "--kafka-port", services.kafka.port)

    assert result.returncode == 2
    assert "--kafka-port" in result.stderr


def assert_demo_succeeded(result, expected_post_count):
    assert result.returncode == 0, result.stderr
    assert all(line.startswith("Fetching") for line in result.stderr.splitlines())
    summary_match = re.search(r"(\d+) flagged, (\d+) anomalous, (\d+) passed", result.stdout)
    assert sum(map(int, summary_match.groups())) == expected_post_count
    assert "\nflagged " in result.stdout


def test_the_demo_starts_its_own_kafka_and_ignores_the_configured_one(run_lexgan, texts):
    result = run_lexgan(SETTINGS_WITHOUT_BROKER, "demo")

    assert_demo_succeeded(result, len(texts))
    assert "in-process" not in result.stdout


def test_the_demo_uses_a_mock_broker_when_kafka_cannot_be_downloaded(
    run_lexgan, texts, tmp_path, monkeypatch
):
    (tmp_path / "redis-server").symlink_to(find_redis_executable())
    (tmp_path / "java").symlink_to(find_java_executable())
    (tmp_path / "mvn").write_text("#!/bin/sh\necho '[ERROR] no network'\nexit 1\n")
    (tmp_path / "mvn").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", os.fspath(tmp_path))

    result = run_lexgan(SETTINGS_WITHOUT_BROKER, "demo")

    assert_demo_succeeded(result, len(texts))
    assert re.match(r"Using an in-process broker.*no network\n", result.stdout)
