import numpy as np
import pytest

from lexgan.evaluation.plots import plot_report
from lexgan.evaluation.predictions import Predictions


@pytest.mark.parametrize("true_labels", [[0, 1, 1], [1, 1, 1]])
def test_report_is_written_when_a_class_name_is_invalid_mathtext(tmp_path, true_labels):
    predicted_labels = np.array([0, 1, 0])
    predictions = Predictions(
        classes=("a", "$b^"),
        true_labels=np.array(true_labels),
        predicted_labels=predicted_labels,
        probabilities=np.eye(2)[predicted_labels],
        reconstruction_errors=np.array([0, 0.1, 1]),
    )
    plot_report(predictions, tmp_path / "report.png")
    assert (tmp_path / "report.png").read_bytes().startswith(b"\x89PNG")
