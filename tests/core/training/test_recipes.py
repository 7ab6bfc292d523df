from dataclasses import replace

import torch

from lexgan import Moderator
from lexgan.datasets import Example
from lexgan.evaluation.predictions import evaluate_model
from lexgan.training.job import prepare_job
from lexgan.training.recipes import DEFAULT_RECIPE


def test_default_recipe_learns_the_cue_word_and_reports_it_as_evidence(trained_model, training_data):
    assert evaluate_model(trained_model, training_data).compute_metrics()["macro_f1"] > 0.9
    (verdict,) = Moderator(trained_model).moderate(["w3 w4 w5 allegedly w6 w7"])
    assert verdict.tokens[0].text == "allegedly"


def test_default_recipe_has_an_output_for_each_task_and_learns_both(training_data, word_vectors):
    claims = [
        Example(f"w{index % 30} {word} w5", corpus="claims")
        for index in range(100)
        for word in ("zut", "merci")
    ]
    data = replace(
        training_data,
        labelled=[*training_data.labelled, *claims],
        labels=[*training_data.labels, *[1, 0] * 100],
    )
    recipe = replace(DEFAULT_RECIPE, phases=DEFAULT_RECIPE.phases[:1])
    model = prepare_job(recipe, data, word_vectors, seed=0).train_in_process()
    ids = torch.as_tensor(
        model.tokenizer.encode(["w3 allegedly w4", "w3 zut w5", "w3 lovely w4"]).to_padded()
    )
    assert model.config.tasks == ("breaking news", "misinformation")
    is_rumor = model.networks.d_classify.compute_task_logits(ids) > 0
    assert (is_rumor[0, 0], is_rumor[1, 1], is_rumor[2].any()) == (True, True, False)
