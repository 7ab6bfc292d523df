"""The TF-IDF and fine-tuned MiniLM baselines, on the same folds as the default recipe."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModel, AutoTokenizer

from benchmarks.harness.experiments import MetricTable
from benchmarks.papers.baselines import fit_tfidf_classifier
from benchmarks.papers.rumor_experiment import load_pheme
from benchmarks.starter.holdout_split import compute_fold_metrics
from lexgan.array_types import Int64Array
from lexgan.evaluation.splits import Fold, SplitProtocol, create_folds
from lexgan.text.tokenizer import split_text

MINILM_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKEN_COUNT = 64
EPOCH_COUNT = 2
BATCH_SIZE = 32
ENCODER_LEARNING_RATE = 1e-4
HEAD_LEARNING_RATE = 1e-3
WARMUP_FRACTION = 0.1  # of the optimizer steps
LENGTH_NOISE_DEVIATION = 2  # in tokens; varies the length-sorted batches between epochs


def run_baseline_experiment(
    data_directory: Path,
    baseline: str,
    event_count: int,
    protocol: SplitProtocol,
    seed: int,
    fold_index: int,
) -> MetricTable:
    """Train `baseline`, "tfidf" or "minilm", on one fold of PHEME and return its test metrics.

    The baseline reads text that lexgan's tokenizer has normalised, and flags a post above probability 0.5.
    """
    pheme = load_pheme(data_directory, event_count)
    fold = create_folds(protocol, pheme.labelled, pheme.labels, seed)[fold_index]
    texts = [" ".join(split_text(example.text, "word")) for example in pheme.labelled]
    train_and_predict = {"tfidf": _train_and_predict_tfidf, "minilm": _train_and_predict_minilm}[baseline]
    logits = train_and_predict(texts, np.array(pheme.labels), fold)
    return compute_fold_metrics(pheme.select_rows(fold.test_indices), logits > 0, logits)


def _train_and_predict_tfidf(texts: Sequence[str], labels: Int64Array, fold: Fold) -> np.ndarray:
    train_texts = [texts[index] for index in fold.train_indices]
    test_texts = [texts[index] for index in fold.test_indices]
    classifier = fit_tfidf_classifier(train_texts, labels[fold.train_indices].tolist())
    return np.asarray(classifier.decision_function(test_texts))


def _train_and_predict_minilm(texts: Sequence[str], labels: Int64Array, fold: Fold) -> np.ndarray:
    """Fine-tune MiniLM with frozen embeddings, and return the logits of the test rows of `fold`.

    The classifier is a linear head on the mean-pooled last layer.
    """
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(MINILM_MODEL)
    token_ids = tokenizer(list(texts), truncation=True, max_length=MAX_TOKEN_COUNT)["input_ids"]
    token_counts = np.array(list(map(len, token_ids)))
    model = AutoModel.from_pretrained(MINILM_MODEL, attention_probs_dropout_prob=0.0)
    head = nn.Linear(model.config.hidden_size, 1)
    model.embeddings.requires_grad_(False)

    def compute_logits(row_indices: Int64Array) -> Tensor:
        batch = tokenizer.pad({"input_ids": [token_ids[index] for index in row_indices]}, return_tensors="pt")
        mask = batch["attention_mask"].unsqueeze(2)
        pooled_states = (model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)
        logits: Tensor = head(pooled_states)
        return logits.squeeze(1)

    parameter_groups = [
        {"params": model.encoder.parameters(), "lr": ENCODER_LEARNING_RATE},
        {"params": head.parameters(), "lr": HEAD_LEARNING_RATE},
    ]
    optimizer = torch.optim.AdamW(parameter_groups, fused=True)
    train_batches = list(_generate_training_batches(fold.train_indices, token_counts))
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: _compute_learning_rate_scale(step, len(train_batches))
    )
    model.train()
    for row_indices in train_batches:
        targets = torch.tensor(labels[row_indices]).float()
        loss = F.binary_cross_entropy_with_logits(compute_logits(row_indices), targets)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        scheduler.step()

    model.eval()
    test_batches = np.array_split(fold.test_indices, len(fold.test_indices) // BATCH_SIZE + 1)
    with torch.no_grad():
        return torch.cat([compute_logits(row_indices) for row_indices in test_batches]).numpy()


def _generate_training_batches(train_indices: Int64Array, token_counts: Int64Array) -> Iterator[Int64Array]:
    """Yield the row indices of every epoch's batches, in random order. A batch has rows of similar length."""
    rng = np.random.default_rng(0)
    batch_count = len(train_indices) // BATCH_SIZE
    for _ in range(EPOCH_COUNT):
        length_noise = rng.normal(0, LENGTH_NOISE_DEVIATION, len(train_indices))
        length_order = np.argsort(token_counts[train_indices] + length_noise)
        batches = np.array_split(train_indices[length_order], batch_count)
        for batch_index in rng.permutation(batch_count):
            yield batches[batch_index]


def _compute_learning_rate_scale(step: int, step_count: int) -> float:
    """Return the learning rate multiplier at `step`: a linear warm-up to 1, then a linear decay to 0."""
    warmup_scale = (step + 1) / WARMUP_FRACTION / step_count
    decay_scale = (step_count - step) / (1 - WARMUP_FRACTION) / step_count
    return min(warmup_scale, decay_scale)
