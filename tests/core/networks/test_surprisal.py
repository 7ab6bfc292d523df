import pytest
import torch
from torch.nn import functional as F

from lexgan.networks.surprisal import Surprisal
from lexgan.text.special_pieces import PAD_ID

TRAINING_IDS = torch.tensor([[3, 4, 5, 6], [3, 4, 5, 7], [8, 3, 4, PAD_ID]])


def fit_surprisal(surprisal):
    surprisal.fit(TRAINING_IDS.repeat(20, 1), TRAINING_IDS)
    return surprisal


@pytest.fixture
def surprisal():
    return fit_surprisal(Surprisal(piece_count=12))


def test_surprisal_is_zero_before_fitting():
    assert not Surprisal(piece_count=12)(TRAINING_IDS).any()


def test_unseen_pieces_raise_surprisal(surprisal):
    seen, unseen = surprisal(torch.tensor([[3, 4, 5, 6], [9, 10, 11, 9]]))
    assert seen < 1 < unseen


def test_fitting_is_idempotent(surprisal):
    expected = surprisal(TRAINING_IDS)
    assert fit_surprisal(surprisal)(TRAINING_IDS).equal(expected)


def test_padding_does_not_change_surprisal(surprisal):
    torch.testing.assert_close(surprisal(F.pad(TRAINING_IDS, (0, 5))), surprisal(TRAINING_IDS))
