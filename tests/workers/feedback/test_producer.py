import json
from contextlib import closing
from datetime import UTC, datetime

import psutil
import pytest

from lexgan_workers.feedback import producer as feedback_producer
from lexgan_workers.formats.feedback_record import FeedbackRecord
from lexgan_workers.kafka.clients import BrokerError


def create_record(reviewer):
    return FeedbackRecord(id="1", label=None, reviewer=reviewer, created_at=datetime.now(UTC))


def test_write_that_timed_out_is_dropped_or_precedes_later_writes(
    services, settings, topic_client, monkeypatch
):
    broker_process = psutil.Process(services.kafka.process.pid)

    with closing(feedback_producer.FeedbackProducer(settings)) as producer:
        with monkeypatch.context() as patch:
            patch.setattr(feedback_producer, "PUBLISH_TIMEOUT_SECONDS", 0.2)
            broker_process.suspend()
            try:
                for reviewer in ("started", "queued"):
                    with pytest.raises(BrokerError, match="no acknowledgement"):
                        producer.publish_records([create_record(reviewer)])
            finally:
                broker_process.resume()
        producer.publish_records([create_record("last")])

    records = topic_client.read_records(settings.feedback_topic)
    assert [json.loads(record.value())["reviewer"] for record in records] == ["started", "last"]
