import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lexgan.networks.batching import predict_in_batches
from lexgan.text.ragged_array import RaggedArray


def create_sequences(lengths):
    return RaggedArray.from_lengths(np.arange(1, sum(lengths) + 1), np.array(lengths, np.int64))


@given(st.lists(st.integers(0, 300), min_size=1, max_size=80))
def test_outputs_are_in_input_order(lengths):
    sequences = create_sequences(lengths)
    row_sums = predict_in_batches(lambda ids: ids.sum(1), sequences)
    assert row_sums.tolist() == sequences.to_padded().sum(1).tolist()


def test_batch_shapes_are_rounded_up():
    batch_shapes = []

    def record_shape(ids):
        batch_shapes.append(tuple(ids.shape))
        return ids.sum(1)

    predict_in_batches(record_shape, create_sequences([3, 3, 3] + [21] * 40))
    assert batch_shapes == [(48, 24), (3, 8)]
