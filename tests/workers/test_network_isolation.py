"""Commands contact only the services that they were given.

Each command runs under strace, in a network namespace whose only interface is loopback.
"""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from ipaddress import ip_address

import pytest

from benchmarks.harness.services import LEXGAN_COMMAND, TIMEOUT_SECONDS
from lexgan_workers.commands.demo import SAMPLE_POSTS_PATH

DNS_PORT = 53
SOCKET_ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\)[^}]*?"([0-9a-f.:]+)"')
# The product must set these itself.
PRIVACY_VARIABLES = {"ORT_DISABLE_TELEMETRY", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "RAY_USAGE_STATS_ENABLED"}


@contextmanager
def open_ready_process(command, ready_text, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            assert any(ready_text in line for line in process.stdout)
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def namespace_prefix(skip_unavailable):
    """Return the arguments that run a command in a namespace with no route out."""
    if missing_programs := [name for name in ("unshare", "ip", "strace") if not shutil.which(name)]:
        skip_unavailable(f"not on PATH: {', '.join(missing_programs)}")
    script = "ip link set lo up && echo ready && exec sleep infinity"
    with open_ready_process(
        ["unshare", "--net", "--map-root-user", "sh", "-c", script], "ready"
    ) as namespace_process:
        yield ["nsenter", f"--target={namespace_process.pid}", "--net", "--user", "--preserve-credentials"]


class CommandTracer:
    """Runs commands with an empty home directory, and records the addresses that they send to."""

    def __init__(self, namespace_prefix, directory):
        self.home_directory = directory / "home"
        self.home_directory.mkdir()
        self.trace_path = directory / "trace"
        # With --daemonize, the child process is the command itself and receives its signals.
        strace_options = ["--daemonize", "--follow-forks", "--seccomp-bpf", "--string-limit=0"]
        system_calls = "--trace=connect,sendto,sendmsg,sendmmsg"
        self.prefix = [*namespace_prefix, "strace", *strace_options, system_calls, f"-o{self.trace_path}"]
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if name not in PRIVACY_VARIABLES and not name.startswith(("LEXGAN_", "XDG_", "RAY_ADDRESS"))
        } | {"HOME": str(self.home_directory)}

    def run_command(self, *arguments):
        command = [*self.prefix, *map(str, arguments)]
        result = subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=2 * TIMEOUT_SECONDS
        )
        assert result.returncode == 0, result.stderr

    def read_destinations(self):
        addresses = SOCKET_ADDRESS.findall(self.trace_path.read_text())
        return {(ip_address(host), int(port)) for port, host in addresses}

    def assert_only_loopback_was_contacted(self):
        external_destinations = {
            (host, port)
            for host, port in self.read_destinations()
            if port == DNS_PORT or not host.is_loopback
        }
        assert not external_destinations
        assert not list(self.home_directory.rglob("Microsoft"))


@pytest.fixture
def tracer(namespace_prefix, tmp_path):
    return CommandTracer(namespace_prefix, tmp_path)


def test_scan_contacts_nothing(tracer):
    tracer.run_command(*LEXGAN_COMMAND, "scan", SAMPLE_POSTS_PATH)

    assert not tracer.read_destinations()
    tracer.assert_only_loopback_was_contacted()


def test_the_library_contacts_nothing(tracer):
    tracer.run_command(sys.executable, "-c", "import lexgan; lexgan.Moderator.load().score(['Dam bursts'])")

    assert not tracer.read_destinations()
    tracer.assert_only_loopback_was_contacted()


@pytest.mark.usefixtures("services")  # Downloads Kafka and Redis before the network is cut off.
def test_serve_contacts_only_its_services(tracer, namespace_prefix):
    with open_ready_process([*namespace_prefix, *LEXGAN_COMMAND, "local"], "ready"):
        subprocess.run([*namespace_prefix, *LEXGAN_COMMAND, "feed", SAMPLE_POSTS_PATH], check=True)
        with open_ready_process(
            [*tracer.prefix, *LEXGAN_COMMAND, "serve"], "Review page", env=tracer.environment
        ):
            pass

    assert {9092, 6379} <= {port for _, port in tracer.read_destinations()}
    tracer.assert_only_loopback_was_contacted()


@pytest.mark.deploy
def test_train_contacts_only_its_own_ray(tracer, toy_data_directory, tmp_path):
    data_path = toy_data_directory / "posts.jsonl"
    options = ["--workers", 2, "--vectors", toy_data_directory / "vectors.txt", "--out", tmp_path / "model"]

    tracer.run_command(*LEXGAN_COMMAND, "train", data_path, *options)

    assert tracer.read_destinations()
    tracer.assert_only_loopback_was_contacted()
