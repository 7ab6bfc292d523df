"""Measures running replicas that hold a claim collection: start-up, memory, and the delay of a change.

python -m benchmarks.claims.live DATA
"""

import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import psutil
import typer

from benchmarks.claims.data import build_large_collection, read_snopes_claims
from benchmarks.harness.experiments import format_markdown_table
from benchmarks.harness.load_generator import generate_load
from benchmarks.harness.serve_process import ServeProcess
from benchmarks.harness.services import LEXGAN_COMMAND, Services, build_environment, run_services, wait_until
from benchmarks.harness.topic_client import TopicClient
from lexgan import Claim
from lexgan_workers.commands.claims import publish_claims
from lexgan_workers.settings import Settings

REPLICA_COUNT = 2
ROUND_COUNT = 3
POSTS_PER_SECOND = 100
TOPIC_IDLE_SECONDS = 3  # longer than a replica pauses while it rebuilds its index
CLAIM_TEXT = "The Tolvik bakery puts sawdust in its birthday cakes."
PARAPHRASED_TEXT = "so the Tolvik bakery puts sawdust in the birthday cakes, my cousin says lol"


def measure_change_delay(settings: Settings, arguments: Sequence[str], stale_topic: str) -> float:
    """Return the seconds from the exit of `lexgan claims` to the last verdict on `stale_topic`."""
    topic_client = TopicClient(settings)
    end_offsets = topic_client.get_end_offsets(stale_topic)
    wait_until(lambda: topic_client.get_end_offsets(stale_topic) != end_offsets, "the previous decision")
    subprocess.check_output([*LEXGAN_COMMAND, "claims", *arguments], env=build_environment(settings))
    exit_time = time.time()
    return topic_client.wait_until_idle(stale_topic, TOPIC_IDLE_SECONDS) - exit_time


def measure_collection(services: Services, claims: list[Claim]) -> list[str]:
    """Start replicas on `claims`, then import and remove one more claim while its paraphrase streams."""
    settings = services.create_settings()
    publish_claims(settings, claims)
    claim_path = services.directory / "claim.csv"
    claim_path.write_text(f"id,claim\nsawdust,{CLAIM_TEXT}\n")
    start_time = time.monotonic()
    with (
        ServeProcess(settings, services.directory, REPLICA_COUNT) as server,
        generate_load(TopicClient(settings), [PARAPHRASED_TEXT], POSTS_PER_SECOND),
    ):
        wait_until(
            lambda: all(replica["counts"]["posts"] for replica in server.wait_for_healthy_replicas()),
            "every replica to process posts",
        )
        start_seconds = time.monotonic() - start_time
        changes = (
            (["import", str(claim_path)], str(settings.passed_topic)),
            (["remove", "sawdust"], settings.flagged_topic),
        )
        delays = [measure_change_delay(settings, *change) for change in changes * ROUND_COUNT]
        processes = [psutil.Process(replica["pid"]) for replica in server.wait_for_healthy_replicas()]
        resident_bytes = max(process.memory_info().rss for process in processes)
    delay_summary = f"{median(delays):.1f}, at worst {max(delays):.1f}"
    return [f"{len(claims):,}", f"{start_seconds:.0f}", f"{resident_bytes / 1e6:.0f}", delay_summary]


def main(data: Path) -> None:
    collections = read_snopes_claims(data), build_large_collection(data, "dev")
    with run_services() as services:
        rows = [measure_collection(services, claims) for claims in collections]
    header = ("Claims", "Until each replica publishes, s", "A replica's memory, MB", "Delay of a change, s")
    print(format_markdown_table("Running replicas", header, rows))


if __name__ == "__main__":
    typer.run(main)
