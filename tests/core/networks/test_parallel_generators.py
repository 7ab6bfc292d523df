import torch

from lexgan.networks.parallel_generators import sample_blanks, sample_replacements
from lexgan.text.special_pieces import PAD_ID, SPECIAL_PIECES


def test_edit_replaces_the_given_fraction_of_each_row_with_ordinary_pieces(networks, ids):
    mask = ids != PAD_ID
    blanks = sample_blanks(torch.zeros(ids.shape), mask, replacement_rate=0.3)
    original_ids = ids.gather(1, blanks.positions)
    new_ids, _ = sample_replacements(networks.parallel_generators.g_replace(ids, blanks), original_ids)
    edited_ids = blanks.fill_positions(ids, new_ids)
    assert torch.equal((edited_ids != ids).sum(1), (mask.sum(1) * 0.3).round().clamp(min=1).long())
    assert torch.equal(edited_ids >= len(SPECIAL_PIECES), mask)


def test_g_replace_cannot_see_the_piece_that_it_replaces(networks, ids):
    blanks = sample_blanks(torch.zeros(ids.shape), ids != PAD_ID, replacement_rate=0.2)
    other_ids = blanks.fill_positions(ids, torch.full_like(blanks.positions, 7))
    g_replace = networks.parallel_generators.g_replace
    torch.testing.assert_close(g_replace(other_ids, blanks), g_replace(ids, blanks))
