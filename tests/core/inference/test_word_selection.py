import numpy as np
import pytest

from lexgan.inference.rounding import SCORE_RESOLUTION
from lexgan.inference.word_selection import MIN_EVIDENCE, MIN_SUSPICION, select_words


def select_in_one_post(evidence, suspicion):
    post_offsets = np.array([0, len(evidence)])
    indices, has_tie = select_words(np.array(evidence, float), np.array(suspicion, float), post_offsets)
    return indices.tolist(), has_tie.item()


@pytest.mark.parametrize(
    ("evidence", "suspicion", "expected_indices"),
    [
        ([1, 7, 3, 6, 5, 4, 2], [0] * 7, [1, 3, 4, 5, 2]),
        ([0.005, 2, 0, 0], [0] * 4, [1]),
        ([-2, -1, -3], [0] * 3, [1]),
        ([-4, -3, -2, -1, 1], [0.9, 0.8, 0.7, 0.6, 0.1], [4, 2, 1, 0]),
    ],
)
def test_top_words_by_evidence_and_suspicion_are_ordered_by_evidence(evidence, suspicion, expected_indices):
    assert select_in_one_post(evidence, suspicion) == (expected_indices, False)


def test_first_of_equal_words_is_selected():
    assert select_in_one_post([0, 0, 0], [0, 0, 0]) == ([0], True)


def test_rounding_error_changes_the_selection_only_in_posts_with_a_reported_tie():
    rng = np.random.default_rng(0)
    post_offsets = np.append(0, rng.integers(1, 10, 5000).cumsum())
    word_count = post_offsets[-1]
    evidence = rng.choice([0, MIN_EVIDENCE, *rng.normal(1, 1, 30)], word_count)
    suspicion = rng.choice([MIN_SUSPICION, *rng.random(30)], word_count)
    evidence_errors, suspicion_errors = SCORE_RESOLUTION * rng.integers(-1, 2, (2, word_count))

    def select_by_post(evidence, suspicion):
        indices, has_tie = select_words(evidence, suspicion, post_offsets)
        post_indices = post_offsets.searchsorted(indices, "right")
        return np.split(indices, np.flatnonzero(np.diff(post_indices)) + 1), has_tie

    selections, has_tie = select_by_post(evidence, suspicion)
    perturbed_selections, _ = select_by_post(evidence + evidence_errors, suspicion + suspicion_errors)
    is_unchanged = np.array(list(map(np.array_equal, selections, perturbed_selections, strict=True)))
    assert not is_unchanged.all()
    assert is_unchanged[~has_tie].all()
    assert has_tie.mean() < 0.5
