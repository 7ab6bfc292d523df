import torch

from lexgan.text.special_pieces import SPECIAL_PIECES, UNKNOWN_ID
from lexgan.training.mutation_phase import mutate_uniformly

BASE_IDS = torch.arange(4) + len(SPECIAL_PIECES)


def test_mutations_are_uniform_over_positions_and_over_the_other_bases():
    torch.manual_seed(0)
    ids = BASE_IDS.repeat(5000, 2)
    mutated_ids, replaced_mask = mutate_uniformly(ids, replacement_rate=0.25, base_count=4)

    assert torch.equal(mutated_ids != ids, replaced_mask)
    assert (replaced_mask.sum(1) == 2).all()
    frequencies = (mutated_ids.unsqueeze(2) == BASE_IDS).float().mean(0)
    expected_frequencies = torch.where(ids[0].unsqueeze(1) == BASE_IDS, 0.75, 0.25 / 3)
    torch.testing.assert_close(frequencies, expected_frequencies, atol=0.02, rtol=0)


def test_ambiguity_codes_and_unknown_letters_are_replaced_by_bases():
    ids = torch.tensor([[UNKNOWN_ID, int(BASE_IDS[-1]) + 1]] * 50)
    mutated_ids, _ = mutate_uniformly(ids, replacement_rate=1.0, base_count=4)
    assert torch.isin(mutated_ids, BASE_IDS).all()
