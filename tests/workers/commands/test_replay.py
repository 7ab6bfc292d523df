import pytest

from lexgan_workers.commands import replay
from lexgan_workers.kafka.clients import BrokerError
from lexgan_workers.kafka.group_consumer import GroupConsumer
from lexgan_workers.kafka.producer import open_message_producer
from lexgan_workers.kafka.replay_group import ReplayOffsetRenewer
from lexgan_workers.messages import Message


@pytest.fixture
def replay_new_letter(settings, monkeypatch):
    """Return a function that publishes one dead letter and replays the topic."""
    monkeypatch.setattr(replay, "configure_logging", lambda *_: None)

    def publish_and_replay():
        with open_message_producer(settings, [settings.dead_topic]) as producer:
            producer.publish(settings.dead_topic, [Message(b"key", b"post", [("size", b"4")])])
        return replay.replay_dead_letters(settings, pytest.fail)

    return publish_and_replay


def test_replay_that_makes_no_progress_times_out(replay_new_letter, monkeypatch):
    monkeypatch.setattr(replay, "STALL_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(GroupConsumer, "poll", lambda *_: None)

    with pytest.raises(BrokerError, match=r"timed out after 0\.1 seconds"):
        replay_new_letter()


def test_renewal_joins_only_an_existing_group_and_keeps_its_offsets(settings, replay_new_letter, monkeypatch):
    renewer = ReplayOffsetRenewer(settings)
    generation_ids = []
    poll = GroupConsumer.poll

    def record_generation(consumer, *arguments):
        poll_result = poll(consumer, *arguments)
        generation_ids.append(consumer._consumer.group_metadata().generation_id)
        return poll_result

    monkeypatch.setattr(GroupConsumer, "poll", record_generation)
    renewer.renew_offsets()
    assert not generation_ids
    assert replay_new_letter() == 1
    replay_generation_id = generation_ids[-1]

    renewer.renew_offsets()

    assert generation_ids[-1] > replay_generation_id
    assert replay_new_letter() == 1
