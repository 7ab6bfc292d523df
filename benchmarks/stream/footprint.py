"""Measures a replica's CPU usage when idle, and its memory over millions of distinct posts.

python -m benchmarks.stream.footprint DATA
"""

import time
from pathlib import Path
from typing import Annotated

import psutil
import typer
from redis import Redis

from benchmarks.harness.input_data import read_ordinary_feed
from benchmarks.harness.serve_process import ServeProcess
from benchmarks.harness.services import run_services
from benchmarks.harness.topic_client import TopicClient
from benchmarks.stream.throughput import measure_throughput

IDLE_SECONDS = 20
BURST_COUNT = 10
# Time for the replica's background thread to finish a burst's cache writes.
CACHE_WRITE_DELAY_SECONDS = 1


def _format_process_memory(process: psutil.Process) -> str:
    return f"{process.memory_info().rss / 1e6:.0f} MB"


def _format_redis_usage(redis_client: Redis) -> str:
    return f"{redis_client.dbsize():,} keys in {redis_client.info()['used_memory'] / 1e6:.0f} MB of Redis"


def main(
    data_directory: Annotated[Path, typer.Argument(metavar="DATA", help="The data sets' directory.")],
    post_count: Annotated[int, typer.Option("--posts", help="Total number of posts.")] = 5_000_000,
) -> None:
    """Produce the posts in ten bursts, each post with a unique word, and print memory after each burst."""
    feed_texts = read_ordinary_feed(data_directory)
    burst_size = post_count // BURST_COUNT
    with (
        run_services() as services,
        ServeProcess(services.create_settings(passed_topic=None), services.directory) as serve_process,
    ):
        topic_client = TopicClient(serve_process.settings)
        [replica] = serve_process.wait_for_healthy_replicas()
        replica_process = psutil.Process(replica["pid"])
        idle_cpu_percent = replica_process.cpu_percent(IDLE_SECONDS)
        print(f"Idle: {idle_cpu_percent:.1f}% of a core, {_format_process_memory(replica_process)}")
        redis_client = Redis(port=services.redis.port)
        for start_index in range(0, post_count, burst_size):
            end_index = start_index + burst_size
            texts = [
                f"@é{index:x} {feed_texts[index % len(feed_texts)]}"
                for index in range(start_index, end_index)
            ]
            throughput = measure_throughput(topic_client, replica_process.pid, texts)
            time.sleep(CACHE_WRITE_DELAY_SECONDS)
            print(
                f"{end_index:,} posts: {_format_process_memory(replica_process)}, "
                f"{throughput.posts_per_wall_second:,.0f} posts/s, {_format_redis_usage(redis_client)}",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
