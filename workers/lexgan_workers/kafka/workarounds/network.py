"""Workarounds that keep a client connecting when a broker is dead or hung."""

import math
import random
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

from kafka.cluster import ClusterMetadata
from kafka.errors import Cancelled, KafkaConnectionError, KafkaError, KafkaTimeoutError
from kafka.future import Future
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.protocol.admin import DescribeConfigsRequest
from kafka.protocol.metadata import FindCoordinatorRequest, MetadataRequest

# How long a request that any broker can answer waits for one broker before it is also sent to the next.
BOOTSTRAP_HEDGE_DELAY_MS = 250
# This exceeds `fetch_max_wait_ms`, for which a request may be queued behind a fetch.
HEDGE_DELAY_MS = 1000
FENCED_BROKER_BACKOFF_SECONDS = 1

# A broker's number, or a string for a bootstrap address or a coordinator's dedicated connection.
type NodeId = int | str


def construct_client(client_class: Any, config: dict[str, Any]) -> Any:
    """Return `client_class(**config)` on a `_NetworkClient`, closing the latter if the constructor raises.

    Upstream faults:
    - A client whose constructor fails leaks its network client's thread and sockets.
    - If `api_version` is set, a consumer or producer bootstraps in the background, without a timeout.
    """
    with ExitStack() as cleanup_on_failure:

        def create_network_client(**network_config: Any) -> KafkaNetClient:
            network_client = cleanup_on_failure.enter_context(closing(_NetworkClient(**network_config)))
            if network_config["api_version"]:
                network_client._manager.bootstrap(network_config["bootstrap_timeout_ms"])
            return network_client

        client = client_class(**config, kafka_client=create_network_client)
        cleanup_on_failure.pop_all()
    return client


class _NetworkClient(KafkaNetClient):  # type: ignore[misc]
    """The network layer of all three clients."""

    def __init__(self, **config: Any) -> None:
        selector = _DeadlineSelector(**config)
        selector.manager = _FailoverConnectionManager(selector, **config)
        super().__init__(selector, selector.manager)

    def await_ready(self, node_id: NodeId, timeout_ms: float = HEDGE_DELAY_MS) -> bool:
        """Return whether `node_id` is connected within `HEDGE_DELAY_MS`. If not, the caller finds another.

        Upstream fault: this raises where the producer's sender expects False. The sender then neither sends
        nor requeues its transactional request, so the loss of a coordinator blocks a commit forever.
        """
        try:
            return bool(super().await_ready(node_id, min(timeout_ms, HEDGE_DELAY_MS)))
        except KafkaConnectionError:
            return False


class _DeadlineSelector(NetworkSelector):  # type: ignore[misc]
    """An event loop that bounds each blocking call of a consumer or an admin client.

    Upstream fault: `partitions_for_topic` and the admin client's methods wait without an overall timeout.
    """

    manager: KafkaConnectionManager

    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        # A bootstrap or a request that times out by itself reports a more specific error.
        self._call_timeout_ms = config["request_timeout_ms"] + config["bootstrap_timeout_ms"]

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        async def run_with_timeout() -> Any:
            future = self.call_soon_with_future(function, *arguments)
            return await self.manager.wait_for(future, self._call_timeout_ms)

        return super().run(run_with_timeout)


class _FailoverConnectionManager(KafkaConnectionManager):  # type: ignore[misc]
    """A connection manager that keeps working when a broker accepts connections and never responds."""

    def __init__(self, selector: NetworkSelector, /, **config: Any) -> None:
        super().__init__(selector, **config)
        self._known_addresses: set[tuple[str, int]] = set()
        self._fenced_addresses: set[tuple[str, int]] = set()
        self.cluster.add_listener(self._disconnect_fenced_brokers)

    async def _do_bootstrap(self, deadline: float | None) -> None:
        """Load the metadata from the first bootstrap address to respond, retrying until `deadline`.

        Upstream faults:
        - An address that never responds uses the whole `bootstrap_timeout_ms`, so no other is tried.
        - Every failed bootstrap raises the same `KafkaTimeoutError`, and the cause is only logged.
        """
        node_ids = [broker.node_id for broker in self.cluster.bootstrap_brokers()]
        random.shuffle(node_ids)
        errors: list[Exception] = []
        fetch_metadata = partial(self._fetch_bootstrap_metadata, deadline, errors)
        while not self.closed and (deadline is None or time.monotonic() < deadline):
            try:
                metadata = await self._send_hedged_request(fetch_metadata, node_ids, BOOTSTRAP_HEDGE_DELAY_MS)
            except KafkaError:
                backoff_seconds = self.update_backoff("bootstrap") / 1000
                await self._net.sleep(min(backoff_seconds, (deadline or math.inf) - time.monotonic()))
                continue
            for node_id in self._conns.keys() & node_ids:
                connection = self._conns[node_id]
                connection.close(None if connection.connected else Cancelled())
            self.cluster.update_metadata(metadata)
            self.cluster.start_refresh_loop()
            return
        raise errors[0] if errors else KafkaTimeoutError("no bootstrap address responded")

    async def _fetch_bootstrap_metadata(
        self, deadline: float | None, errors: list[Exception], node_id: NodeId
    ) -> Any:
        """Return the metadata of the bootstrap address `node_id`. Store the first failure in `errors`."""
        timeout_ms = deadline and (deadline - time.monotonic()) * 1000
        try:
            connection = self.get_connection(node_id, timeout_ms, refresh_metadata_on_err=False)
            metadata = await connection.send_request(self.cluster.metadata_request(), timeout_ms)
            if not metadata.brokers:
                raise KafkaConnectionError("the cluster has no active broker")
        except KafkaError as error:
            errors[:] = errors or [error]
            raise
        return metadata

    def send(self, request: Any, node_id: NodeId | None = None, request_timeout_ms: int | None = None) -> Any:
        """Send `request` to `node_id`. A lookup that any broker can answer is hedged across all brokers.

        Upstream fault: a lookup goes to one arbitrary broker. If that broker hangs, the client learns of no
        new leader or coordinator for `request_timeout_ms`, and an admin call fails.
        """
        send_to_node = partial(super().send, request, request_timeout_ms=request_timeout_ms)
        is_lookup = isinstance(request, MetadataRequest | FindCoordinatorRequest) or (
            isinstance(request, DescribeConfigsRequest) and node_id is None
        )
        broker_ids = [broker.node_id for broker in self.cluster.brokers()] if is_lookup else []
        if len(broker_ids) < 2:
            return send_to_node(node_id)
        preferred_id = self.least_loaded_node() if node_id is None else node_id
        broker_ids.sort(key=lambda broker_id: broker_id != preferred_id)
        return self._send_hedged_request(send_to_node, broker_ids, HEDGE_DELAY_MS)

    def _send_hedged_request(
        self, send_to_node: Callable[[NodeId], Any], node_ids: Sequence[NodeId], delay_ms: int
    ) -> Any:
        """Return a future of the first response from `node_ids`, which fails once all of them have failed.

        Each node is tried when the previous one has failed or has not responded for `delay_ms`.
        """
        result = Future()
        errors = []

        def handle_response(response: Any) -> None:
            if not result.is_done:
                result.success(response)

        def handle_error(error: Exception) -> None:
            errors.append(error)
            if len(errors) == len(node_ids):
                result.failure(errors[0])

        async def start_attempts() -> None:
            for node_id in node_ids:
                if result.is_done:
                    return
                attempt = self.call_soon(send_to_node, node_id)
                attempt.add_callback(handle_response).add_errback(handle_error)
                with suppress(Exception):  # `handle_error` has it, unless it is the end of the delay.
                    await self.wait_for(attempt, delay_ms)

        self.call_soon(start_attempts)
        return result

    def _disconnect_fenced_brokers(self, cluster: ClusterMetadata) -> None:
        """Fail the requests to each broker that has left the metadata, so that they go to its successor.

        Upstream fault: a request to a hung broker waits for `request_timeout_ms`, or a JoinGroup for
        `max_poll_interval_ms`, although the controller has fenced that broker and moved its partitions.
        """
        active_addresses = {(broker.host, broker.port) for broker in cluster.brokers()}
        self._known_addresses |= active_addresses
        self._fenced_addresses = self._known_addresses - active_addresses
        for node_id, connection in list(self._conns.items()):
            if self._is_fenced(node_id):
                connection.close(KafkaConnectionError(f"broker {node_id} has left the cluster"))

    def connection_delay(self, node_id: NodeId) -> float:
        """Return the seconds until `node_id` may be connected. A positive delay marks a coordinator dead.

        Upstream fault: a handshake that times out resets the backoff, so a consumer that is joining its
        group reconnects to a hung coordinator forever.
        """
        if self._fenced_addresses and node_id != "metadata" and self._is_fenced(node_id):
            return FENCED_BROKER_BACKOFF_SECONDS
        return float(super().connection_delay(node_id))

    def _is_fenced(self, node_id: NodeId) -> bool:
        broker = self.cluster.broker_metadata(node_id)
        return broker is None or (broker.host, broker.port) in self._fenced_addresses


def describe_connection_error(error: Exception) -> str:
    """Return why a client's constructor raised `error`.

    Upstream fault: an authentication error that arrives together with the end of the connection is
    discarded, and only the disconnection is reported.
    """
    if "socket disconnected" in str(error):
        return (
            "the broker closed the connection, as it does for a wrong user name, password or kafka_security"
        )
    return str(error)
