import pytest
import torch
from torch.nn import functional as F

from lexgan.networks.ngram_gate import NgramGate
from lexgan.text.special_pieces import BLANK_ID, PAD_ID

IDS = torch.tensor([[3, 4, 5, 6], [7, 3, PAD_ID, PAD_ID], [PAD_ID] * 4])


@pytest.fixture
def gate():
    torch.manual_seed(0)
    gate = NgramGate(piece_count=8).eval().requires_grad_(False)
    gate.piece_features.weight[PAD_ID + 1 :].normal_()
    gate.bigram_features.weight.normal_()
    return gate


def test_padding_does_not_change_scores(gate):
    torch.testing.assert_close(gate(F.pad(IDS, (0, 5))), gate(IDS))
    torch.testing.assert_close(gate(IDS[1:2, :2]), gate(IDS)[1:2])


def test_score_depends_on_piece_order(gate):
    assert not gate(IDS[:1].flip(1)).isclose(gate(IDS[:1]))


def test_score_is_at_least_the_unencodable_fraction(gate):
    gate.limit.fill_(1000)
    ids = torch.tensor([[BLANK_ID, BLANK_ID, BLANK_ID, 3], [BLANK_ID, 3, PAD_ID, PAD_ID], [PAD_ID] * 4])
    assert gate(ids).tolist() == [0.75, 0.5, 0]


def test_reordered_gate_gives_the_same_scores_for_the_new_ids(gate):
    expected_scores = gate(IDS)
    old_ids = torch.tensor([0, 1, 2, 6, 3, 7, 5, 4])
    reordered_gate = gate.reorder_pieces(old_ids)
    assert reordered_gate(old_ids.argsort()[IDS]).equal(expected_scores)
    assert gate(IDS).equal(expected_scores)
