"""`lexgan serve` as a child process that can be scaled, killed and restarted."""

import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from random import SystemRandom
from typing import Any, Self

import psutil

from benchmarks.harness.http_client import try_send_request
from benchmarks.harness.services import (
    API_TOKEN,
    LEXGAN_COMMAND,
    REPOSITORY_ROOT,
    build_environment,
    get_cpu_seconds,
    kill_processes,
    wait_until,
)
from lexgan_workers.settings import Settings
from lexgan_workers.sockets import LOOPBACK_HOST

SCALABLE_SERVER_COMMAND = (sys.executable, "-m", "benchmarks.harness.scalable_server")
PROXIED_SERVER_COMMAND = (sys.executable, "-m", "benchmarks.harness.proxied_server")
STOP_TIMEOUT_SECONDS = 60
HEALTH_POLL_INTERVAL_SECONDS = 0.2
LOG_TAIL_LENGTH = 4000


class ServeProcess:
    """Runs `lexgan serve`, or with `scalable` or `proxied` the same application under that server.

    `variables` are added to its environment.
    """

    def __init__(
        self,
        settings: Settings,
        directory: Path,
        replica_count: int = 1,
        scalable: bool = False,
        options: Sequence[str] = (),
        proxied: bool = False,
        variables: Mapping[str, str] = {},
    ) -> None:
        self.settings = settings
        self.log_path = directory / f"serve-{uuid.uuid4().hex[:8]}.log"
        self._replica_count = replica_count
        self._command: Sequence[str] = (*LEXGAN_COMMAND, "serve", *options)
        if scalable or proxied:
            self._command = SCALABLE_SERVER_COMMAND if scalable else PROXIED_SERVER_COMMAND
        self._environment = build_environment(settings) | {"TMPDIR": str(directory), **variables}
        self.process: subprocess.Popen[bytes]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        processes = self.list_processes()
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(STOP_TIMEOUT_SECONDS)
        kill_processes(processes)

    def start(self, port: int | None = None) -> None:
        self.port = port or find_unassigned_port()
        command = [*self._command, "--replicas", str(self._replica_count), "--port", str(self.port)]
        with self.log_path.open("ab") as log_file:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=log_file,
                env=self._environment,
                cwd=REPOSITORY_ROOT,
            )

    def kill_process_tree(self) -> None:
        """Send SIGKILL to the command and to every process of its Ray."""
        kill_processes(self.list_processes())
        self.process.wait()

    def set_replica_count(self, replica_count: int) -> None:
        assert self.process.stdin
        self.process.stdin.write(b"%d\n" % replica_count)
        self.process.stdin.flush()
        self._replica_count = replica_count

    def list_processes(self) -> list[psutil.Process]:
        """Return the command's process and its descendants, or nothing if it has exited."""
        if self.process.poll() is not None:
            return []
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def get_cpu_seconds(self) -> float:
        """Return the total CPU time of the command's running processes."""
        return sum(map(get_cpu_seconds, self.list_processes()))

    def send_request(self, path: str, body: object = None, token: str | None = API_TOKEN) -> tuple[int, Any]:
        return try_send_request(self.port, path, body, token)

    def wait_for_healthy_replicas(self) -> list[dict[str, Any]]:
        """Wait until /healthz returns 200 with the requested replica count, and return the replicas."""

        def get_healthy_replicas() -> list[dict[str, Any]] | None:
            if (exit_status := self.process.poll()) is not None:
                raise RuntimeError(f"lexgan serve exited with status {exit_status}")
            status, body = self.send_request("/healthz")
            if status == 200 and len(body["replicas"]) == self._replica_count:
                return list(body["replicas"])
            time.sleep(HEALTH_POLL_INTERVAL_SECONDS)
            return None

        try:
            return wait_until(get_healthy_replicas, f"{self._replica_count} healthy replicas")
        except (RuntimeError, TimeoutError) as error:
            error.add_note(self.log_path.read_text()[-LOG_TAIL_LENGTH:])
            raise

    def get_counter(self, counter_name: str) -> int:
        """Return the sum of one /healthz counter over all replicas."""
        return sum(int(replica["counts"][counter_name]) for replica in self.wait_for_healthy_replicas())


def find_unassigned_port() -> int:
    """Return a free port outside the ranges that Ray, Serve and the kernel assign while Ray starts."""
    while True:
        port = SystemRandom().randrange(20_000, 30_000)
        with suppress(OSError), socket.create_server((LOOPBACK_HOST, port)):
            return port
