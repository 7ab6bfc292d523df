import pytest

from lexgan import Moderator
from lexgan.inference import scoring

TEXTS = [
    "BREAKING: police confirm gunman holding at least 10 hostages, reports say",
    "",
    "Lovely walk in the park with the kids this morning. " * 40,
]


def test_raw_scores_match_moderator_scores_across_batch_boundaries(monkeypatch):
    moderator = Moderator.load()
    expected_scores = moderator.score(TEXTS)
    monkeypatch.setattr(scoring, "SCORING_BATCH_SIZE", 2)
    rumor_scores, anomaly_scores = scoring.compute_raw_scores(moderator.model, TEXTS)
    assert rumor_scores.tolist() == pytest.approx([score.rumor for score in expected_scores], abs=1e-4)
    assert anomaly_scores.tolist() == pytest.approx([score.anomaly for score in expected_scores], abs=1e-4)
