"""Leave-one-corpus-out AUROC of the starter's recipe and of three baselines, all on the same data.

lexgan has no teacher here, because each fold would need its own. The baselines train on a sample that has
the balance of corpora that lexgan's has.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from benchmarks.harness.experiments import MetricTable
from benchmarks.papers.baselines import fit_tfidf_classifier
from benchmarks.starter.holdout_split import is_in_holdout_half
from benchmarks.starter.training_data import (
    TEACHER_MODEL,
    VECTORS_MODEL,
    load_starter_vectors,
    read_starter_data,
)
from lexgan.datasets.corpora import compute_sampling_weights
from lexgan.datasets.training_data import TrainingData
from lexgan.evaluation.metrics import compute_auroc
from lexgan.inference.scoring import compute_raw_scores
from lexgan.text.story_key import compute_story_key
from lexgan.text.tokenizer import split_text
from lexgan.training.job import prepare_job
from lexgan.training.recipes import DEFAULT_RECIPE
from lexgan.training.teacher import Teacher

CORPORA = ("twitter15_16", "constraint", "politifact", "coaid", "covid_rumor", "antivax")
MINILM_SAMPLE_SIZE = 3000  # a minute of fine-tuning on one core
MODEL_LABELS = {
    "lexgan": "lexgan, without a teacher",
    "minilm": f"all-MiniLM-L6-v2, fine-tuned on {MINILM_SAMPLE_SIZE:,} posts",
    "model2vec": "model2vec (potion-base-8M) with logistic regression",
    "tfidf": "TF-IDF with logistic regression",
}
LINEAR_SAMPLE_SIZE = 60_000
MAX_TEST_POST_COUNT = 1000


def run_corpus_experiment(data_directory: Path, model_name: str, corpus: str) -> MetricTable:
    """Train `model_name` without `corpus` or any repost of it, and score a sample of its holdout half."""
    rng = np.random.default_rng(0)
    data = replace(read_starter_data(data_directory), unlabelled=(), anomalies=())
    corpus_indices = [index for index, example in enumerate(data.labelled) if example.corpus == corpus]
    test_keys = {compute_story_key(data.labelled[index].text) for index in corpus_indices}
    training_data = data.select_rows(
        index
        for index, example in enumerate(data.labelled)
        if compute_story_key(example.text) not in test_keys
    )
    holdout_indices = [index for index in corpus_indices if is_in_holdout_half(data.labelled[index].text)]
    test_data = data.select_rows(rng.permutation(holdout_indices)[:MAX_TEST_POST_COUNT])
    test_texts = [example.text for example in test_data.labelled]
    if model_name == "lexgan":
        recipe = replace(DEFAULT_RECIPE, phases=DEFAULT_RECIPE.phases[:1])
        model = prepare_job(recipe, training_data, load_starter_vectors(), seed=0).train_in_process()
        scores, _ = compute_raw_scores(model, test_texts)
    else:
        scores = _score_with_baseline(model_name, training_data, _normalize_texts(test_texts), rng)
    return {"whole": {"auroc": compute_auroc(test_data.labels, scores)}}


def _score_with_baseline(
    model_name: str, training_data: TrainingData, test_texts: list[str], rng: np.random.Generator
) -> np.ndarray:
    all_texts, groups = training_data.list_grouped_texts()
    sample_size = MINILM_SAMPLE_SIZE if model_name == "minilm" else LINEAR_SAMPLE_SIZE
    indices = rng.choice(len(groups), sample_size, p=compute_sampling_weights(groups))
    texts = _normalize_texts([all_texts[index] for index in indices])
    labels = [groups[index].label for index in indices]
    if model_name == "tfidf":
        return np.asarray(fit_tfidf_classifier(texts, labels).decision_function(test_texts))
    if model_name == "minilm":
        transformer = Teacher(TEACHER_MODEL, torch.device("cuda" if torch.cuda.is_available() else "cpu"))
        transformer.fine_tune(texts, labels)
        return transformer.score_texts(test_texts)[0]
    from model2vec import StaticModel  # in the `peers` extra

    encoder = StaticModel.from_pretrained(VECTORS_MODEL)
    head = LogisticRegression(max_iter=1000).fit(encoder.encode(texts, use_multiprocessing=False), labels)
    return np.asarray(head.decision_function(encoder.encode(test_texts)))


def _normalize_texts(texts: Sequence[str]) -> list[str]:
    return [" ".join(split_text(text, "word")) for text in texts]
