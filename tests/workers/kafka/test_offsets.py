import pytest
from kafka.structs import OffsetAndMetadata

from lexgan_workers.kafka.offsets import OffsetCheckpoint


def test_checkpoint_round_trips_through_the_commit_metadata_format():
    commit = OffsetCheckpoint(5, last_timestamp_ms=1000, last_record_checksum=7).to_commit(True)

    assert commit.metadata == '{"offset":5,"time_ms":1000,"proven":true,"crc":7}'
    assert OffsetCheckpoint.from_commit(commit) == OffsetCheckpoint(5, 1000, True, 7)
    assert OffsetCheckpoint.from_commit(commit._replace(offset=2)) == OffsetCheckpoint(2, 1000, True)


@pytest.mark.parametrize("metadata", [None, "", "set by another tool"])
def test_commit_with_foreign_metadata_keeps_only_its_offset(metadata):
    assert OffsetCheckpoint.from_commit(OffsetAndMetadata(5, metadata)) == OffsetCheckpoint(5)
