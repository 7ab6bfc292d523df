"""Kafka, as one node or a replicated cluster, and a Redis server, run as child processes on loopback."""

import subprocess
import time
import uuid
from base64 import urlsafe_b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from lexgan.errors import LexganError
from lexgan_workers.local.downloads import find_java_executable, find_kafka_jars, find_redis_executable
from lexgan_workers.sockets import LOOPBACK_HOST, find_free_port, is_port_listening

START_TIMEOUT_SECONDS = 120
START_POLL_INTERVAL_SECONDS = 0.05
# How much of the end of a server's log an error message quotes.
LOG_TAIL_CHARACTERS = 2000
JVM_OPTIONS = (
    "-Xmx512m",
    # One garbage collector thread and only the C1 compiler, because the broker shares CPUs with the model.
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
)
SINGLE_NODE_KAFKA_PROPERTIES = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "group.coordinator.append.linger.ms": 0,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
    "num.network.threads": 2,
    "num.io.threads": 2,
    "log.cleaner.dedupe.buffer.size": 2**23,
    "log.retention.hours": 24,
    "log.roll.hours": 1,
}
CLUSTER_NODE_COUNT = 3
# With one internal partition for each node, any node can be a coordinator.
CLUSTER_KAFKA_PROPERTIES = SINGLE_NODE_KAFKA_PROPERTIES | {
    "default.replication.factor": CLUSTER_NODE_COUNT,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": CLUSTER_NODE_COUNT,
    "offsets.topic.num.partitions": CLUSTER_NODE_COUNT,
    "transaction.state.log.replication.factor": CLUSTER_NODE_COUNT,
    "transaction.state.log.min.isr": 2,
    "transaction.state.log.num.partitions": CLUSTER_NODE_COUNT,
}


class ServerProcess:
    """A child process that listens on `port`, and logs to a file in `log_directory`.

    Its data is disposable, so `stop` sends SIGKILL. A later `start` reuses the data written so far.
    """

    def __init__(self, name: str, command: Sequence[str | Path], port: int, log_directory: Path) -> None:
        self.name = name
        self.port = port
        self.address = f"{LOOPBACK_HOST}:{port}"
        self._command = command
        self._log_path = log_directory / f"{name.lower()}.log"
        self.process: subprocess.Popen[bytes]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Start the process and wait until it listens. Raise LexganError if it exits or times out."""
        self.spawn()
        try:
            self.wait_until_listening()
        except BaseException:
            self.stop()
            raise

    def spawn(self) -> None:
        """Start the process without waiting."""
        with self._log_path.open("wb") as log_file:
            # In its own session it does not receive Ctrl-C, so its clients can disconnect before it stops.
            self.process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
            )

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def check_running(self) -> None:
        """Raise LexganError, with the end of the log, if the process has exited."""
        exit_status = self.process.poll()
        if exit_status is not None:
            log_tail = self._log_path.read_text(errors="replace")[-LOG_TAIL_CHARACTERS:]
            raise LexganError(f"{self.name} exited with status {exit_status}\n{log_tail}".strip())

    def wait_until_listening(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not is_port_listening(self.port):
            self.check_running()
            if time.monotonic() > deadline:
                raise LexganError(
                    f"{self.name} didn't listen on port {self.port} within {START_TIMEOUT_SECONDS} seconds"
                )
            time.sleep(START_POLL_INTERVAL_SECONDS)


def create_kafka_server(
    directory: Path, port: int, property_overrides: Mapping[str, object] = {}
) -> ServerProcess:
    """Configure and format a KRaft node in `directory`, and return its server, not yet started."""
    properties = {**SINGLE_NODE_KAFKA_PROPERTIES, **property_overrides}
    return _create_kafka_node(directory, port, 1, {1: find_free_port()}, _create_cluster_id(), properties)


@contextmanager
def run_kafka_cluster(
    directory: Path, property_overrides: Mapping[str, object] = {}
) -> Iterator[list[ServerProcess]]:
    """Run `CLUSTER_NODE_COUNT` KRaft nodes, each both broker and controller, and yield them in id order."""
    properties = {**CLUSTER_KAFKA_PROPERTIES, **property_overrides}
    controller_ports = {node_id: find_free_port() for node_id in range(1, CLUSTER_NODE_COUNT + 1)}
    cluster_id = _create_cluster_id()
    nodes = []
    with ExitStack() as exit_stack:
        for node_id in controller_ports:
            node_directory = directory / f"node-{node_id}"
            node_directory.mkdir()
            node = _create_kafka_node(
                node_directory, find_free_port(), node_id, controller_ports, cluster_id, properties
            )
            node.spawn()  # No node listens until a quorum of controllers is running.
            exit_stack.callback(node.stop)
            nodes.append(node)
        for node in nodes:
            node.wait_until_listening()
        yield nodes


def create_redis_server(directory: Path, port: int, extra_arguments: Sequence[str] = ()) -> ServerProcess:
    """Return a Redis server, not yet started, configured as an LRU cache without persistence."""
    command: list[str | Path] = [
        find_redis_executable(),
        *("--bind", LOOPBACK_HOST, "--port", str(port), "--dir", directory),
        *("--maxmemory", "256mb", "--maxmemory-policy", "allkeys-lru", "--save", ""),
        *extra_arguments,
    ]
    return ServerProcess("Redis", command, port, directory)


def _create_kafka_node(
    directory: Path,
    port: int,
    node_id: int,
    controller_ports: Mapping[int, int],
    cluster_id: str,
    properties: Mapping[str, object],
) -> ServerProcess:
    """Configure and format the node `node_id`. `controller_ports` has each node's port, by node id."""
    broker_listener = f"PLAINTEXT://{LOOPBACK_HOST}:{port}"
    voters = [f"{voter_id}@{LOOPBACK_HOST}:{voter_port}" for voter_id, voter_port in controller_ports.items()]
    node_properties = {
        "node.id": node_id,
        "log.dirs": directory / "kafka",
        "controller.quorum.voters": ",".join(voters),
        "listeners": f"{broker_listener},CONTROLLER://{LOOPBACK_HOST}:{controller_ports[node_id]}",
        "advertised.listeners": broker_listener,
        **properties,
    }
    properties_path = directory / "kafka.properties"
    properties_path.write_text("".join(f"{name}={value}\n" for name, value in node_properties.items()))
    java_command: list[str | Path] = [find_java_executable(), *JVM_OPTIONS, "-cp", find_kafka_jars() / "*"]
    _format_kafka_storage(java_command, cluster_id, properties_path)
    return ServerProcess("Kafka", [*java_command, "kafka.Kafka", properties_path], port, directory)


def _create_cluster_id() -> str:
    return urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


def _format_kafka_storage(java_command: Sequence[str | Path], cluster_id: str, properties_path: Path) -> None:
    arguments: list[str | Path] = ["format", f"--cluster-id={cluster_id}", "--config", properties_path]
    command = [*java_command, "kafka.tools.StorageTool", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise LexganError(f"Kafka's storage can't be formatted: {result.stderr or result.stdout}")
