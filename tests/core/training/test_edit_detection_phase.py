from copy import deepcopy

from lexgan.evaluation.metrics import compute_auroc
from lexgan.text.special_pieces import PAD_ID
from lexgan.training.edit_detection_phase import CLEAN_MARKED_RATE, calibrate_suspicion


def test_d_explain_suspects_pieces_that_come_from_another_post(trained_model, training_job):
    ids = training_job.validation.labelled.to_batch().ids
    edited_ids = ids.clone()
    edited_ids[:, 2] = ids[:, 2].roll(1)
    mask = ids != PAD_ID
    logits = trained_model.networks.d_explain(edited_ids).detach()
    assert compute_auroc((edited_ids != ids)[mask], logits[mask]) > 0.7


def test_calibration_leaves_few_clean_posts_with_a_marked_piece(trained_model, training_job):
    d_explain = deepcopy(trained_model.networks.d_explain)
    d_explain.out.bias.data += 20
    corpus = training_job.training.labelled
    calibrate_suspicion(d_explain, corpus)
    ids = corpus.to_batch().ids
    marked_rate = ((d_explain(ids) > 1e-4) & (ids != PAD_ID)).any(1).float().mean()
    assert 0 < marked_rate <= CLEAN_MARKED_RATE
