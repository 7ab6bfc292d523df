"""Workarounds for a consumer's metadata, fetches and group membership."""

import time
from typing import Any

from kafka import KafkaConsumer
from kafka.errors import KafkaTimeoutError


def fetch_partition_ids(consumer: KafkaConsumer, topic: str) -> set[int]:
    """Return the partition ids of `topic` from new metadata, which `consumer` then keeps refreshing.

    Upstream fault: `partitions_for_topic` requests every topic of the cluster, forgets them at the next
    refresh, and reports no partitions if a concurrent refresh completes first.
    """

    async def refresh_metadata() -> set[int]:
        cluster = consumer._cluster
        cluster.add_topic(topic)
        cluster.update_metadata(await consumer._manager.send(cluster.metadata_request()))
        return get_cached_partition_ids(consumer, topic)

    return set(consumer._manager.run(refresh_metadata))


def get_cached_partition_ids(consumer: KafkaConsumer, topic: str) -> set[int]:
    """Return the partition ids of `topic` in the last metadata, if any.

    Upstream fault: a consumer has no method that reads its metadata without ever blocking.
    """
    return consumer._cluster.partitions_for_topic(topic) or set()


def require_recent_metadata(consumer: KafkaConsumer, timeout_ms: int) -> None:
    """Raise `KafkaTimeoutError` if the periodic metadata refresh of `consumer` is `timeout_ms` overdue.

    Upstream fault: when no known broker responds, `poll` stays empty forever, and the consumer never
    returns to the bootstrap addresses.
    """
    age_ms = time.monotonic() * 1000 - consumer._cluster._last_successful_refresh_ms
    if age_ms > consumer.config["metadata_max_age_ms"] + timeout_ms:
        raise KafkaTimeoutError(f"no broker has responded for {age_ms:.0f} ms")


def skip_fetch_wait_while_buffered(consumer: KafkaConsumer) -> None:
    """Make a fetch return at once if `consumer` still has buffered records when it is sent.

    Upstream fault: a fetch omits the partition that has buffered records. If the others are empty, it blocks
    for `fetch_max_wait_ms`, and so does the next fetch of the partition that has a backlog.
    """
    fetcher = consumer._fetcher
    max_wait_ms = fetcher.config["fetch_max_wait_ms"]
    create_requests = fetcher._create_fetch_requests

    def create_requests_with_wait() -> Any:
        fetcher.config["fetch_max_wait_ms"] = 0 if fetcher._next_partition_records else max_wait_ms
        return create_requests()

    fetcher._create_fetch_requests = create_requests_with_wait


def reuse_member_id(consumer: KafkaConsumer, member_id: str) -> None:
    """Make `consumer` join as `member_id`, or as a new member if the group no longer has that one.

    Upstream fault: `close` doesn't retry a failed LeaveGroup request. After a coordinator's failure, the
    group would then wait `session_timeout_ms` for a member that no longer exists.
    """
    consumer._coordinator.reset_generation(member_id)


def is_rejoin_needed(consumer: KafkaConsumer) -> bool:
    """Return whether the next poll of `consumer` will start a rebalance.

    Upstream fault: rebalance listeners run on the I/O thread, where waiting for a commit blocks heartbeats.
    """
    return bool(consumer._coordinator.need_rejoin())


def request_group_rejoin(consumer: KafkaConsumer) -> None:
    """Make the next poll of `consumer` continue an unfinished rebalance.

    Upstream fault: a group leader that rejoins because of new metadata clears its rejoin flag once it has
    computed the assignment. If the poll times out at that point, the consumer never leaves the rebalance.
    """
    consumer._coordinator.request_rejoin()
