import pytest
import torch

from lexgan.networks.constant_folding import create_foldable_copy


@pytest.mark.parametrize("fixture_name", ["networks", "format_1_networks"])
def test_foldable_copy_has_the_same_tensor_names_and_outputs(request, fixture_name, ids):
    networks = request.getfixturevalue(fixture_name)
    foldable_networks = create_foldable_copy(networks)
    assert list(foldable_networks.state_dict()) == list(networks.state_dict())
    for name in ("d_classify", "d_explain", "gate"):
        torch.testing.assert_close(getattr(foldable_networks, name)(ids), getattr(networks, name)(ids))
