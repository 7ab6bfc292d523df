import pytest
from kafka.coordinator.base import BaseCoordinator

from benchmarks.harness.services import wait_until
from lexgan_workers.kafka.group_consumer import ConsumerConfig
from lexgan_workers.kafka.session import KafkaSessionFactory


@pytest.mark.parametrize("is_leave_request_lost", [True, False])
def test_next_session_replaces_a_member_that_could_not_leave(
    settings, topic_client, monkeypatch, is_leave_request_lost
):
    if is_leave_request_lost:
        monkeypatch.setattr(BaseCoordinator, "maybe_leave_group", lambda *_, **__: None)
    topic_client.write_records([b"post"])
    factory = KafkaSessionFactory(
        settings, ConsumerConfig.from_settings(settings), settings.output_topics, transactional=True
    )
    member_ids = set()

    for _ in range(2):
        with factory.open_session() as session:
            member_ids.add(wait_until(session.consumer.poll, "the record").group_metadata.member_id)

    assert len(member_ids) == (1 if is_leave_request_lost else 2)
