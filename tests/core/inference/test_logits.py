import numpy as np
import pytest

from lexgan.inference.logits import compute_clipped_logit, compute_sigmoid


def test_sigmoid_inverts_the_logit_of_the_clipped_probability():
    logits = compute_clipped_logit(np.array([0.0, 0.3, 0.5, 1.0]), epsilon=0.01)
    assert compute_sigmoid(logits).tolist() == pytest.approx([0.01, 0.3, 0.5, 0.99])
