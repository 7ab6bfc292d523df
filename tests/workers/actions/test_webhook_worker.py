from contextlib import contextmanager
from datetime import UTC, datetime

from benchmarks.harness.services import TIMEOUT_SECONDS, wait_until
from lexgan_workers.actions import webhook_worker
from lexgan_workers.actions.events import ActionEvent
from lexgan_workers.actions.undelivered import UndeliveredCounter
from lexgan_workers.actions.webhook_worker import WebhookWorker
from lexgan_workers.commands.redeliver import redeliver_events
from lexgan_workers.kafka.producer import open_message_producer
from lexgan_workers.messages import Message


@contextmanager
def run_thread(thread):
    thread.start()
    try:
        yield thread
    finally:
        thread.stop(TIMEOUT_SECONDS)


def publish_events(settings, *descriptions):
    """Publish an unreadable record, and an event for each `(event_id, story, action, post_id)`."""
    common_fields = {"schema": 1, "reviewer": "ann", "created_at": datetime.now(UTC), "cause": "review"}
    messages = [
        ActionEvent(event_id=event_id, story=story, action=action, id=post_id, **common_fields).to_message()
        for event_id, story, action, post_id in descriptions
    ]
    with open_message_producer(settings, [settings.actions_topic]) as producer:
        producer.publish(settings.actions_topic, [Message(b"story", b"not JSON"), *messages])


def get_accepted_ids(receiver):
    return [event["event_id"] for event in receiver.get_distinct_events()]


def test_a_blocked_story_delays_no_other_and_resumes_in_order_after_a_restart(
    services, receiver, monkeypatch
):
    settings = services.create_settings(**receiver.settings_values)
    blocked_events = [(f"blocked-{index}", "blocked", "matched", str(index)) for index in range(3)]
    other_events = [(f"other-{index}", f"story-{index}", "matched", str(index)) for index in range(20)]
    receiver.get_status = lambda event: 429 if event["event_id"] == "blocked-1" else 204

    with run_thread(WebhookWorker(settings)) as worker:
        publish_events(settings, *blocked_events, *other_events)
        wait_until(lambda: len(get_accepted_ids(receiver)) == 21, "the events that are not blocked")
        wait_until(lambda: worker.get_delay_seconds() > 0 and worker.counts["failed"], "the metrics")
    assert "blocked-2" not in get_accepted_ids(receiver)

    monkeypatch.setattr(webhook_worker, "MAX_PENDING_EVENTS", 1)
    receiver.get_status = lambda event: 204
    receiver.accepted_events.clear()
    with run_thread(WebhookWorker(settings)):
        wait_until(lambda: "blocked-2" in get_accepted_ids(receiver), "the blocked events")
        publish_events(settings, ("blocked-3", "blocked", "matched", "3"))
        wait_until(lambda: "blocked-3" in get_accepted_ids(receiver), "an event after the paused fetches")
    blocked_ids = [event_id for event_id in get_accepted_ids(receiver) if event_id.startswith("blocked")]
    assert blocked_ids[-3:] == ["blocked-1", "blocked-2", "blocked-3"]


def test_refused_events_are_counted_and_redelivered_unless_superseded(services, receiver, capsys):
    settings = services.create_settings(**receiver.settings_values)
    publish_events(
        settings,
        ("refused-1", "story", "matched", "a"),
        ("refused-2", "story", "matched", "b"),
        ("accepted", "story", "retracted", "a"),
    )
    receiver.get_status = lambda event: 422 if event["event_id"].startswith("refused") else 204

    with run_thread(UndeliveredCounter(settings)) as counter:
        with run_thread(WebhookWorker(settings)) as worker:
            wait_until(lambda: worker.counts["delivered"] and counter.event_count == 2, "the three events")
        assert worker.counts["set_aside"] == 2

        assert redeliver_events(settings, dry_run=True) == 0
        assert "refused-1\tmatched\ta\tsuperseded\nrefused-2\tmatched\tb\tto send" in capsys.readouterr().out
        assert redeliver_events(settings, dry_run=False) == 1
        receiver.get_status = lambda event: 204
        assert redeliver_events(settings, dry_run=False) == 0
        wait_until(lambda: counter.event_count == 0, "the count to fall")
    assert get_accepted_ids(receiver) == ["accepted", "refused-2"]
