import pytest
import torch
from torch.nn import functional as F

from lexgan.text.special_pieces import PAD_ID


@pytest.mark.parametrize("network_name", ["d_classify", "d_explain", "gate"])
def test_padding_does_not_change_the_output(networks, ids, network_name):
    network = getattr(networks, network_name)
    unpadded_ids = ids[:1, : (ids[0] != PAD_ID).sum()]
    expected = network(unpadded_ids)
    padded_output = network(F.pad(unpadded_ids, (0, 9)))
    torch.testing.assert_close(padded_output[..., : expected.shape[-1]], expected)
