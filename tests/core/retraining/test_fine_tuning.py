import numpy as np

from lexgan.inference.logits import compute_clipped_logit
from lexgan.inference.scoring import compute_raw_scores
from lexgan.retraining import fine_tuning
from lexgan.retraining.feedback_dataset import FeedbackDataset, LabelledStory
from lexgan.training.trainer import run_phases

UNRELATED_TEXTS = [
    "Vaccines contain microchips that alter your DNA, doctors warn",
    "Drinking bleach cures the virus within hours",
    "The senator secretly signed a law banning churches",
    "Famous actor found dead in his hotel room",
    "Thousands of fake ballots were discovered in a warehouse",
]


def fine_tune_model(live_model, feedback):
    job = fine_tuning.build_fine_tuning_job(live_model, feedback, seed=0)
    *_, final_state = run_phases(job.create_context(), job.recipe.phases)
    return fine_tuning.build_fine_tuned_model(live_model, job, final_state)


def compute_logits(model, texts):
    return compute_clipped_logit(compute_raw_scores(model, texts)[0], 1e-5)


def test_random_rows_preserve_the_scores_of_other_subjects_while_reviews_are_learned(
    live_model, news_texts, everyday_texts, monkeypatch
):
    reviews = [LabelledStory(text, False, "ann") for text in news_texts[:60]]
    reviews += [LabelledStory(text, True, "ann") for text in everyday_texts[:60]]
    feedback = FeedbackDataset.from_reviews(reviews, [f"See you at {hour} tonight" for hour in range(200)])
    monkeypatch.setattr(fine_tuning, "EPOCH_COUNT", 3)

    candidate = fine_tune_model(live_model, feedback)
    monkeypatch.setattr(fine_tuning, "RANDOM_ROW_WEIGHT", 0)
    control = fine_tune_model(live_model, feedback)

    rumor_scores, _ = compute_raw_scores(candidate, [news_texts[-1], everyday_texts[-1]])
    assert (rumor_scores > candidate.thresholds.rumor).tolist() == [False, True]
    live_logits = compute_logits(live_model, UNRELATED_TEXTS)
    candidate_change, control_change = (
        np.abs(compute_logits(model, UNRELATED_TEXTS) - live_logits).mean() for model in (candidate, control)
    )
    assert candidate_change < control_change / 2
