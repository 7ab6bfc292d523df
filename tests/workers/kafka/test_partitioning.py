from hypothesis import given
from hypothesis import strategies as st
from kafka.partitioner.default import murmur2

from lexgan_workers.kafka.partitioning import compute_key_partition


@given(st.binary(max_size=80), st.integers(1, 2**31))
def test_partition_equals_that_of_kafka_python(key, partition_count):
    assert compute_key_partition(key, partition_count) == (murmur2(key) & 0x7FFF_FFFF) % partition_count
