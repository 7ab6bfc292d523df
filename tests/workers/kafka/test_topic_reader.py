from benchmarks.harness.services import wait_until
from lexgan_workers.kafka.clients import open_admin_client
from lexgan_workers.kafka.topic_reader import open_topic_reader, read_first_records
from lexgan_workers.local.stack import PARTITION_COUNT


def test_read_first_records_spans_topics_and_returns_fewer_on_timeout(settings, topic_client):
    topics = [settings.flagged_topic, settings.anomalous_topic]
    topic_client.write_records([b"a", b"b"], topic=settings.flagged_topic)
    topic_client.write_records([b"c"], topic=settings.anomalous_topic)

    records = read_first_records(settings, topics, record_count=3, timeout_seconds=60)

    assert sorted(record.value for record in records) == [b"a", b"b", b"c"]
    assert len(read_first_records(settings, topics, record_count=2, timeout_seconds=60)) == 2
    assert len(read_first_records(settings, topics, record_count=4, timeout_seconds=0.5)) < 4


def test_followed_topic_includes_a_partition_added_later(settings, topic_client):
    topic = settings.deleted_topic
    topic_client.write_records([b"old"], partition=0, topic=topic)
    with open_topic_reader(settings) as reader:
        assert [record.value for records in reader.read_to_end(topic) for record in records] == [b"old"]
        reader.follow_topics([topic])
        with open_admin_client(settings) as admin_client:
            admin_client.create_partitions({topic: PARTITION_COUNT + 1})
            wait_until(
                lambda: len(admin_client.describe_topics([topic])[0]["partitions"]) > PARTITION_COUNT,
                "the added partition",
            )
        topic_client.write_records([b"new"], partition=PARTITION_COUNT, topic=topic)

        records = wait_until(reader.poll, "the added partition's record")

    assert [record.value for record in records] == [b"new"]
