"""Injects a seeded schedule of faults under load, and checks that each post gets exactly one verdict.

python -m benchmarks.stream.faults DATA [--brokers 3]
"""

import random
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Annotated

import psutil
import typer

from benchmarks.harness.delivery_check import DeliveryReport, check_delivery
from benchmarks.harness.input_data import read_distinct_texts
from benchmarks.harness.load_generator import generate_load
from benchmarks.harness.serve_process import ServeProcess
from benchmarks.harness.services import Services, run_replicated_services, run_services, wait_until
from benchmarks.harness.topic_client import TopicClient
from benchmarks.stream import broker_faults
from lexgan_workers.local.servers import CLUSTER_NODE_COUNT
from lexgan_workers.settings import Settings

# The group removes a consumer that sends no heartbeat, or does not poll, for this long.
CONSUMER_TIMEOUT_SECONDS = 6
# These timeouts are shorter than the defaults only so that a schedule finishes sooner.
FAST_RECOVERY_SETTINGS = {
    "stall_seconds": 5,
    "kafka_options": {
        "session_timeout_ms": CONSUMER_TIMEOUT_SECONDS * 1000,
        "max_poll_interval_ms": CONSUMER_TIMEOUT_SECONDS * 1000,
        "transaction_timeout_ms": 5000,
    },
}
MIN_REDIS_OUTAGE_SECONDS = 1
# Kafka's defaults for the intervals that determine a failover, which the local broker shortens.
DEFAULT_FAILOVER_PROPERTIES: dict[str, object] = {
    "broker.heartbeat.interval.ms": 2000,
    "broker.session.timeout.ms": 9000,
}
MAX_BROKER_RECOVERY_SECONDS = 30


@dataclass(frozen=True)
class SystemUnderTest:
    """The processes into which faults are injected, and the schedule's random number generator."""

    services: Services
    serve_process: ServeProcess
    topic_client: TopicClient
    rng: random.Random
    replica_count: int

    def choose_replica_process(self) -> psutil.Process:
        """Wait until all replicas are healthy, and return the process of a random one."""
        replica = self.rng.choice(self.serve_process.wait_for_healthy_replicas())
        return psutil.Process(replica["pid"])

    def wait_for_recovery(self) -> None:
        """Wait until the current backlog is committed and all replicas are healthy."""
        self.topic_client.wait_until_committed()
        self.serve_process.wait_for_healthy_replicas()

    @contextmanager
    def require_same_replicas(self) -> Iterator[None]:
        """Raise RuntimeError if Serve has replaced a replica by the time that the block's fault is over."""
        original_names = {replica["name"] for replica in self.serve_process.wait_for_healthy_replicas()}
        yield
        self.wait_for_recovery()
        current_names = {replica["name"] for replica in self.serve_process.wait_for_healthy_replicas()}
        if current_names != original_names:
            raise RuntimeError(f"the replicas {original_names} were replaced by {current_names}")


Fault = Callable[[SystemUnderTest], None]


def kill_replica(system: SystemUnderTest) -> None:
    system.choose_replica_process().kill()


def kill_replica_between_publish_and_commit(system: SystemUnderTest) -> None:
    """Suspend a replica at random times until the broker holds an uncommitted verdict, then kill it."""
    replica_process = system.choose_replica_process()

    def try_suspend_before_commit() -> bool:
        time.sleep(system.rng.uniform(0, 0.1))
        replica_process.suspend()
        if system.topic_client.has_uncommitted_verdict():
            return True
        replica_process.resume()
        return False

    wait_until(try_suspend_before_commit, "the replica to be suspended between publish and commit")
    replica_process.kill()


def scale_up_suspend_replica_and_scale_down(system: SystemUnderTest) -> None:
    """With two replicas, suspend one until the other takes over its partitions. Then remove a replica."""
    serve_process = system.serve_process

    def have_all_replicas_processed_posts() -> bool:
        return all(replica["counts"]["posts"] for replica in serve_process.wait_for_healthy_replicas())

    serve_process.set_replica_count(2)
    wait_until(have_all_replicas_processed_posts, "both replicas to process posts")
    replica_process = system.choose_replica_process()
    replica_process.suspend()
    try:
        time.sleep(CONSUMER_TIMEOUT_SECONDS + 1)
        system.topic_client.wait_until_committed()
    finally:
        replica_process.resume()
    system.wait_for_recovery()
    serve_process.set_replica_count(1)
    if system.replica_count > 1:
        serve_process.wait_for_healthy_replicas()
        serve_process.set_replica_count(system.replica_count)


def restart_all_brokers(system: SystemUnderTest) -> None:
    """Kill every broker, and start them again once /healthz reports the outage."""

    def is_unhealthy() -> bool:
        status, _ = system.serve_process.send_request("/healthz")
        return status == HTTPStatus.SERVICE_UNAVAILABLE

    brokers = system.services.brokers.values()
    with system.require_same_replicas():
        for broker in brokers:
            broker.stop()
        wait_until(is_unhealthy, "/healthz to return 503")
        for broker in brokers:
            broker.spawn()
        for broker in brokers:
            broker.wait_until_listening()
        restart_time = time.monotonic()
        broker_faults.wait_for_new_commits(system.topic_client.settings)
        _print_detail(f"commits resumed {time.monotonic() - restart_time:.1f} s after the restart")


def kill_each_broker(system: SystemUnderTest) -> None:
    _signal_each_broker(system, signal.SIGKILL)


def stop_each_broker(system: SystemUnderTest) -> None:
    _signal_each_broker(system, signal.SIGTERM)


def freeze_each_broker(system: SystemUnderTest) -> None:
    _signal_each_broker(system, signal.SIGSTOP)


def _signal_each_broker(system: SystemUnderTest, broker_signal: signal.Signals) -> None:
    """Take each broker down in turn, until the stream commits without it.

    Raises:
        RuntimeError: A recovery exceeded `MAX_BROKER_RECOVERY_SECONDS`, a replica was replaced, or the
            signal reached no group coordinator or no transaction coordinator.
    """
    settings = system.topic_client.settings
    missing_roles = {broker_faults.GROUP_COORDINATOR, broker_faults.TRANSACTION_COORDINATOR}
    for node_id, broker in system.services.brokers.items():
        broker_faults.restore_preferred_leaders(settings)
        with system.require_same_replicas():
            roles = broker_faults.find_broker_roles(settings)[node_id]
            signal_time = time.monotonic()
            with broker_faults.take_broker_down(broker, broker_signal):
                broker_faults.wait_for_new_commits(settings)
                recovery_seconds = time.monotonic() - signal_time
                _print_detail(
                    f"{broker_signal.name} to broker {node_id} ({', '.join(['leader', *roles])}): "
                    f"commits resumed without it after {recovery_seconds:.1f} s"
                )
        if recovery_seconds > MAX_BROKER_RECOVERY_SECONDS:
            raise RuntimeError(f"the recovery exceeded {MAX_BROKER_RECOVERY_SECONDS} seconds")
        missing_roles -= set(roles)
    if missing_roles:
        raise RuntimeError(f"{broker_signal.name} reached no broker with the roles {missing_roles}")


def restart_redis(system: SystemUnderTest) -> None:
    """Kill Redis, and start it again once the stream has committed posts without it."""
    system.services.redis.stop()
    try:
        time.sleep(MIN_REDIS_OUTAGE_SECONDS)
        system.topic_client.wait_until_committed()
    finally:
        system.services.redis.start()


def restart_ray(system: SystemUnderTest) -> None:
    system.serve_process.kill_process_tree()
    system.serve_process.start()


FAULTS = (
    kill_replica,
    kill_replica_between_publish_and_commit,
    scale_up_suspend_replica_and_scale_down,
    restart_all_brokers,
    restart_redis,
    restart_ray,
)
CLUSTER_FAULTS = (kill_each_broker, stop_each_broker, freeze_each_broker)


def _print_detail(message: str) -> None:
    print(f"{'':>12}{message}", flush=True)


def run_fault_schedule(
    services: Services,
    settings: Settings,
    texts: Sequence[str],
    faults: Sequence[Fault],
    *,
    posts_per_second: int,
    min_post_count: int = 0,
    replica_count: int = 1,
    seed: int = 1,
) -> DeliveryReport:
    """Inject `faults` under constant load, and compare the verdicts with those of `lexgan scan`.

    `seed` sets the order and timing. Each fault starts after the stream has recovered from the previous one.
    """
    topic_client = TopicClient(settings)
    rng = random.Random(seed)
    with ServeProcess(settings, services.directory, replica_count, scalable=True) as serve_process:
        serve_process.wait_for_healthy_replicas()
        system = SystemUnderTest(services, serve_process, topic_client, rng, replica_count)
        with generate_load(topic_client, texts, posts_per_second, min_post_count) as produced_values:
            for inject_fault in rng.sample(faults, len(faults)):
                time.sleep(rng.uniform(0.2, 1))
                fault_name = inject_fault.__name__.replace("_", " ")
                print(f"{len(produced_values):>9,} posts produced: {fault_name}", flush=True)
                inject_fault(system)
                injection_end_time = time.monotonic()
                broker_faults.wait_for_new_commits(settings)
                _print_detail(f"injected; next commits after {time.monotonic() - injection_end_time:.1f} s")
                system.wait_for_recovery()
        topic_client.wait_until_committed()
    print(f"{len(produced_values):>9,} posts committed: checking their verdicts", flush=True)
    posts_path = services.directory / f"{settings.group}.jsonl"
    posts_path.write_bytes(b"\n".join(produced_values))
    return check_delivery(topic_client, posts_path)


def main(
    posts_path: Annotated[Path, typer.Argument(metavar="DATA", help="A file of posts.")],
    min_post_count: Annotated[int, typer.Option("--posts", help="Minimum number of posts.")] = 1_000_000,
    broker_count: Annotated[int, typer.Option("--brokers", help="1, or 3 for a replicated cluster.")] = 1,
    posts_per_second: Annotated[
        int | None,
        typer.Option("--rate", help="Posts per second.", show_default="3000, or 1500 on 3 brokers"),
    ] = None,
    round_count: Annotated[
        int | None,
        typer.Option("--rounds", help="Injections of each fault.", show_default="3, or 1 on 3 brokers"),
    ] = None,
    seed: int = 1,
    transactions: bool = True,
) -> None:
    """Exit with status 1 if a verdict is lost, duplicated or different, or if no write was aborted.

    Three brokers run with two replicas and the default timeouts, and each broker also fails in turn.
    """
    if broker_count not in (1, CLUSTER_NODE_COUNT):
        raise typer.BadParameter(f"must be 1 or {CLUSTER_NODE_COUNT}", param_hint="--brokers")
    is_replicated = broker_count > 1
    faults = (FAULTS + CLUSTER_FAULTS) * (round_count or 1) if is_replicated else FAULTS * (round_count or 3)
    texts = read_distinct_texts(posts_path)
    delivery = "exactly-once" if transactions else "at-least-once"
    with (
        run_replicated_services(DEFAULT_FAILOVER_PROPERTIES) if is_replicated else run_services() as services
    ):
        report = run_fault_schedule(
            services,
            services.create_settings(delivery=delivery, **({} if is_replicated else FAST_RECOVERY_SETTINGS)),
            texts,
            faults,
            posts_per_second=posts_per_second or (1500 if is_replicated else 3000),
            replica_count=2 if is_replicated else 1,
            min_post_count=min_post_count,
            seed=seed,
        )
    print(report)
    raise typer.Exit(0 if report.exactly_once and report.aborted_write_count else 1)


if __name__ == "__main__":
    typer.run(main)
