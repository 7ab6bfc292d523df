import torch

from lexgan.training.textgan_phase import compute_squared_mmd


def test_mmd_is_zero_for_identical_samples_and_grows_with_their_distance():
    sample = torch.randn(50, 4, generator=torch.Generator().manual_seed(0))
    near_mmd = compute_squared_mmd(sample, sample + 0.3)
    far_mmd = compute_squared_mmd(sample, sample + 3)
    assert abs(compute_squared_mmd(sample, sample)) < 1e-5 < near_mmd < far_mmd
