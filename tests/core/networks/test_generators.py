import pytest
import torch

from lexgan.text.special_pieces import PAD_ID, SPECIAL_PIECES


@pytest.mark.parametrize("replacement_rate", [0.01, 0.1, 0.5, 1.0])
def test_editing_replaces_the_requested_fraction_with_different_pieces(
    format_1_networks, ids, replacement_rate
):
    edited_ids, replaced_mask = format_1_networks.generators.edit_sequences(ids, replacement_rate)
    expected_counts = ((ids != PAD_ID).sum(1) * replacement_rate).round().clamp(min=1).long()
    assert torch.equal(edited_ids != ids, replaced_mask)
    assert torch.equal(replaced_mask.sum(1), expected_counts)
    assert not replaced_mask[ids == PAD_ID].any()
    assert edited_ids[replaced_mask].min() >= len(SPECIAL_PIECES)


def test_g_where_log_probabilities_match_its_sampling_frequencies(format_1_networks, ids):
    g_where = format_1_networks.generators.g_where
    with torch.no_grad():
        g_where.dense[-1].weight.mul_(100)  # makes the distribution non-uniform
        replaced_mask, log_probs, _ = g_where.sample_positions(
            ids[:1].expand(4000, -1), replacement_rate=0.01
        )
    was_sampled = replaced_mask.any(0)
    frequencies = replaced_mask.float().mean(0)
    probabilities = (log_probs.exp() * replaced_mask).sum(0) / replaced_mask.sum(0)
    torch.testing.assert_close(frequencies[was_sampled], probabilities[was_sampled], atol=0.03, rtol=0)
