import numpy as np

from lexgan.text.length_batching import batch_by_length


def test_batches_are_in_stable_descending_order_of_length():
    remaining_lengths_by_call = []

    def choose_batch_size(remaining_lengths):
        remaining_lengths_by_call.append(remaining_lengths.tolist())
        return 2

    batches = batch_by_length(np.array([3, 9, 0, 3, 5]), choose_batch_size)
    assert [batch.tolist() for batch in batches] == [[1, 4], [0, 3], [2]]
    assert remaining_lengths_by_call == [[9, 5, 3, 3, 0], [3, 3, 0]]


def test_empty_input_yields_no_batches():
    assert list(batch_by_length(np.arange(0), len)) == []
