import pytest

from lexgan.evaluation.metrics import compute_macro_f1, compute_precision_recall_at_review_share


def test_macro_f1_averages_only_the_classes_in_the_true_labels():
    assert compute_macro_f1([0, 0, 1, 1], [0, 1, 1, 1]) == pytest.approx((2 / 3 + 4 / 5) / 2)
    assert compute_macro_f1([1, 1], [1, 0]) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("review_share", "prevalence", "expected_precision", "expected_recall"),
    [
        (3 / 8, 0.5, 2 / 3, 0.5),
        (0.3, 0.1, 0.05 / 0.275, 0.5),
        pytest.param(0.999, 0.01, 0.005 / 0.995, 0.5, id="zero scores are never reviewed"),
        pytest.param(0.99, 0.01, 0.005 / 0.7475, 0.5, id="one non-rumor is left out"),
        pytest.param(0.001, 0.5, 0, 0, id="nothing is reviewed"),
    ],
)
def test_precision_and_recall_weight_rumors_by_prevalence(
    review_share, prevalence, expected_precision, expected_recall
):
    true_labels = [1, 0, 1, 0, 0, 0, 1, 1]
    scores = [0.9, 0.8, 0.7, 0.3, 0.2, 0.1, 0, 0]
    precision, recall = compute_precision_recall_at_review_share(
        true_labels, scores, review_share, prevalence
    )
    assert precision == pytest.approx(expected_precision)
    assert recall == expected_recall
