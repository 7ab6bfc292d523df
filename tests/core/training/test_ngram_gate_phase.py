from dataclasses import replace
from random import Random
from string import ascii_lowercase

import numpy as np
import pytest
import torch

from lexgan.datasets import Example
from lexgan.datasets.training_data import TrainingData
from lexgan.inference.scoring import compute_raw_scores
from lexgan.training.embeddings import WordVectors, load_word_vectors
from lexgan.training.job import prepare_job
from lexgan.training.ngram_gate_phase import MAX_LIMIT, MIN_LIMIT, NgramGatePhase, calibrate_ngram_gate
from lexgan.training.recipes import DEFAULT_RECIPE

GATE_RECIPE = replace(DEFAULT_RECIPE, phases=(NgramGatePhase,), has_story_memory=False)
NOUNS = ["police", "plane", "mayor", "crowd", "station", "driver", "school", "bridge"]
UNSEEN_NOUNS = ["vaccine", "doctor", "garlic", "virus"]
TEMPLATE = "the {} and the {} are in the {} with a {}"
SPAM_WORDS = ["win", "free", "prize", "call", "now", "cash"]
FOREIGN_TEXT = "zug vyb kuq der wyx und jup qov"


def generate_posts(nouns, post_count):
    rng = Random(0)
    return [TEMPLATE.format(*rng.choices(nouns, k=4)) for _ in range(post_count)]


def create_training_data(texts, **sources):
    examples = [Example(text, ("rumor", "non-rumor")[index % 2]) for index, text in enumerate(texts)]
    return replace(TrainingData.from_rumor_examples(examples), **sources)


def compute_diverted_rate(model, texts):
    _, anomaly_scores = compute_raw_scores(model, texts)
    return np.mean(anomaly_scores > model.thresholds.anomaly)


@pytest.fixture(scope="module")
def job():
    words = [*TEMPLATE.replace("{}", "").split(), *NOUNS, *UNSEEN_NOUNS, *SPAM_WORDS, "der", "und"]
    pieces = list(dict.fromkeys([*words, *ascii_lowercase, *(f"##{letter}" for letter in ascii_lowercase)]))
    rng = Random(0)
    training_data = create_training_data(
        generate_posts(NOUNS, 200),
        unlabelled=[Example(text) for text in generate_posts(NOUNS, 380) + [FOREIGN_TEXT] * 20],
        anomalies=[Example(" ".join(rng.choices(SPAM_WORDS, k=8)), "spam") for _ in range(20)],
    )
    return prepare_job(GATE_RECIPE, training_data, WordVectors(pieces, torch.eye(len(pieces), 12)), seed=0)


@pytest.fixture(scope="module")
def model(job):
    return job.train_in_process()


def test_new_subjects_misspellings_and_short_texts_are_not_diverted(model):
    texts = [*generate_posts(UNSEEN_NOUNS, 20), "the p0l1ce and the maayor are in the zurich", "garlic", ""]
    assert compute_diverted_rate(model, texts) == 0


@pytest.mark.parametrize(
    "text",
    ["xkqjz vbnmw qwrtp zzxcv", "cash prize now call win free", "这是一条中文消息", FOREIGN_TEXT],
    ids=["gibberish", "labelled kind", "unencodable", "foreign post among the unlabelled posts"],
)
def test_anomalies_are_diverted(model, text):
    assert compute_diverted_rate(model, [text]) == 1


def test_training_on_a_models_vectors_keeps_the_anomaly_kinds_of_its_gate(model, tmp_path):
    model.save(tmp_path / "model")
    training_data = create_training_data(generate_posts(UNSEEN_NOUNS, 100))
    word_vectors = load_word_vectors(str(tmp_path / "model"))
    new_model = prepare_job(GATE_RECIPE, training_data, word_vectors, seed=0).train_in_process()
    assert new_model.tokenizer.pieces != model.tokenizer.pieces
    assert compute_diverted_rate(new_model, ["cash prize now call win free"]) == 1
    assert compute_diverted_rate(new_model, generate_posts(NOUNS, 20)) == 0


@pytest.mark.parametrize(("logit", "expected_limit"), [(-9, MIN_LIMIT), (2, 2), (9, MAX_LIMIT)])
def test_calibration_sets_the_limit_within_its_bounds(job, logit, expected_limit):
    context = job.create_context()
    gate = context.networks.gate.eval().requires_grad_(False)
    gate.head[-1].weight.zero_()
    gate.head[-1].bias.fill_(logit)
    calibrate_ngram_gate(gate, job.validation, context.tokenizer)
    assert gate.limit == expected_limit
