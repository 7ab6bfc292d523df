import asyncio
import json
from itertools import chain, repeat

import pytest

from lexgan_workers.actions.webhook_client import open_webhook_client
from lexgan_workers.actions.webhook_retries import RetryingSender
from lexgan_workers.settings import Settings


def deliver_events(receiver, *event_ids):
    """Deliver the events in order, and return whether each was accepted."""

    async def deliver_in_order():
        async with open_webhook_client(Settings(**receiver.settings_values)) as client:
            sender = RetryingSender(client, record_failure=lambda: None)
            return [
                (
                    await sender.deliver_event(event_id, json.dumps({"event_id": event_id}).encode())
                ).is_accepted
                for event_id in event_ids
            ]

    return asyncio.run(deliver_in_order())


@pytest.mark.parametrize("status", [307, 401, 429, 500, 503])
def test_an_outage_refuses_no_event_and_no_redirect_is_followed(receiver, status):
    statuses = chain([204], repeat(status, 40), repeat(204))
    receiver.get_status = lambda event: next(statuses)

    assert deliver_events(receiver, "a", "b", "c") == [True] * 3
    assert set(receiver.requested_paths) == {"/events"}


@pytest.mark.parametrize("status", [400, 404, 500])
@pytest.mark.parametrize("refused_id", ["a", "b"])
def test_only_the_event_that_the_receiver_keeps_refusing_is_refused(receiver, status, refused_id):
    receiver.get_status = lambda event: status if event["event_id"] == refused_id else 204

    assert deliver_events(receiver, *"abc") == [event_id != refused_id for event_id in "abc"]


@pytest.mark.parametrize(("status", "expected_results"), [(503, [True] * 2), (500, [False, True])])
def test_a_receiver_that_has_accepted_nothing_refuses_at_most_one_event(receiver, status, expected_results):
    statuses = chain(repeat(status, 50), repeat(204))
    receiver.get_status = lambda event: next(statuses)

    assert deliver_events(receiver, "a", "b") == expected_results
