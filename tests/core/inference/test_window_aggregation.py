import numpy as np
import pytest
import torch

from lexgan.inference.window_aggregation import average_windows, find_max_windows


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_reductions_are_bit_identical_to_torch_segment_reduce(dtype):
    rng = np.random.default_rng(0)
    window_counts = rng.integers(1, 40, 500)
    post_indices = np.arange(len(window_counts)).repeat(window_counts)
    window_values = rng.normal(size=len(post_indices)).astype(dtype)

    def reduce_with_torch(reduction):
        lengths = torch.from_numpy(window_counts)
        return torch.segment_reduce(torch.from_numpy(window_values), reduction, lengths=lengths).numpy()

    means = average_windows(window_values, post_indices)
    maxima = window_values[find_max_windows(window_values, post_indices)]
    np.testing.assert_array_equal(means, reduce_with_torch("mean"), strict=True)
    np.testing.assert_array_equal(maxima, reduce_with_torch("max"), strict=True)


def test_first_window_wins_a_tie():
    assert find_max_windows(np.array([1.0, 2.0, 2.0, 0.0]), np.array([0, 0, 0, 1])).tolist() == [1, 3]
