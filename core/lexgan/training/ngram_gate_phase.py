"""Training and calibration of the n-gram gate, on normal text against labelled and synthetic anomalies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from lexgan.networks.batching import predict_in_batches
from lexgan.networks.ngram_gate import NgramGate
from lexgan.text.ragged_array import RaggedArray
from lexgan.text.tokenizer import Tokenizer
from lexgan.training.batching import Corpora, Corpus
from lexgan.training.function_words import FUNCTION_WORDS
from lexgan.training.gate_corpus import (
    ANOMALOUS_LABEL,
    MAX_NORMAL_ROW_COUNT,
    NORMAL_LABEL,
    sample_gate_corpus,
)
from lexgan.training.phase import OptimizerStep, ParameterGroups, Phase

# A feed has posts in other languages, so this fraction of the unlabelled rows, the most anomalous, is unused.
UNLABELLED_TRIM_FRACTION = 0.1
LABEL_NOISE = 0.02  # bounds the loss of a mislabelled row, such as a foreign post among the everyday posts
CALIBRATION_ANOMALOUS_RATE = 0.01
MIN_LIMIT = 1.0
MAX_LIMIT = 3.0  # otherwise one foreign post in a small validation split would disable the gate


@dataclass
class NgramGatePhase(Phase):
    """Train the gate as a binary classifier, on text that is sampled and synthesised for each epoch.

    Attributes:
        foreign_languages: The keys of `FUNCTION_WORDS` that the synthetic anomalies imitate.
    """

    name: str = "gate"
    epochs: int = 10
    learning_rate: float = 1e-2
    batch_size: int = 256
    max_batch_scale: int = 4
    foreign_languages: Sequence[str] = tuple(FUNCTION_WORDS)
    _validation_corpus: Corpus = field(init=False, repr=False)

    @property
    def gate(self) -> NgramGate:
        gate = self.context.networks.gate
        assert isinstance(gate, NgramGate)
        return gate

    def prepare_training(self) -> None:
        validation = self.context.validation
        self._validation_corpus = self._sample_corpus([validation.labelled, validation.everyday], validation)

    def get_parameter_groups(self) -> dict[str, ParameterGroups]:
        return {"gate": {self.gate: self.learning_rate}}

    def generate_steps(self, epoch: int) -> Iterator[OptimizerStep]:
        training = self.context.training
        normal_corpora = [training.labelled, training.everyday]
        # Before the first epoch, the gate may be unable to tell which unlabelled rows to trim.
        if epoch > 0 and len(training.unlabelled):
            normal_corpora.append(self._sample_trimmed_rows(training.unlabelled))
        for batch in self.generate_batches(self._sample_corpus(normal_corpora, training)):
            loss = _compute_loss(self.gate.compute_anomaly_logit(batch.ids), batch.labels)
            yield OptimizerStep("gate", loss, {"gate loss": loss})

    def compute_validation_score(self) -> float:
        """Return the negated loss."""
        corpus = self._validation_corpus
        logits = predict_in_batches(self.gate.compute_anomaly_logit, corpus.sequences)
        return -_compute_loss(logits, torch.as_tensor(corpus.labels)).item()

    def _sample_corpus(self, normal_corpora: Sequence[Corpus], split: Corpora) -> Corpus:
        """Synthesise one shard on each worker, and return all shards."""
        context = self.context
        worker_count = context.distributed.world_size
        shard_rng = context.rng.spawn(worker_count)[context.distributed.rank]
        shard = sample_gate_corpus(
            normal_corpora,
            split.anomalies,
            context.tokenizer,
            self.foreign_languages,
            shard_rng,
            worker_count,
        )
        sequences = shard.sequences.truncate(context.networks.config.max_length).to_contiguous()
        shards = context.distributed.gather_values((sequences.values, sequences.lengths, shard.labels))
        piece_ids, lengths, labels = map(np.concatenate, zip(*shards, strict=True))
        return Corpus(RaggedArray.from_lengths(piece_ids, lengths), labels)

    def _sample_trimmed_rows(self, corpus: Corpus) -> Corpus:
        """Return a sample of `corpus` without the `UNLABELLED_TRIM_FRACTION` that has the highest logits."""
        sample = corpus.sample_rows(MAX_NORMAL_ROW_COUNT, self.context.rng)
        logits = predict_in_batches(self.gate.eval().compute_anomaly_logit, sample.sequences)
        self.gate.train()
        kept_count = len(sample) - int(UNLABELLED_TRIM_FRACTION * len(sample))
        return sample[logits.argsort(stable=True)[:kept_count].numpy(force=True)]


def calibrate_ngram_gate(gate: NgramGate, validation: Corpora, tokenizer: Tokenizer) -> None:
    """Set `gate.limit`, within its bounds, so that `CALIBRATION_ANOMALOUS_RATE` of normal text exceeds it.

    The text includes variants with new words, which stand for other subjects. Unchanged validation posts
    alone would give a limit that suits only the subjects of the training data.
    """
    corpus = sample_gate_corpus(
        [validation.labelled, validation.everyday],
        validation.anomalies,
        tokenizer,
        tuple(FUNCTION_WORDS),
        np.random.default_rng(0),
    )
    normal_sequences = corpus.sequences[np.flatnonzero(corpus.labels == NORMAL_LABEL)]
    logits = predict_in_batches(gate.compute_anomaly_logit, normal_sequences)
    gate.limit.copy_(logits.quantile(1 - CALIBRATION_ANOMALOUS_RATE).clamp(MIN_LIMIT, MAX_LIMIT))


def _compute_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the mean binary cross-entropy, with `LABEL_NOISE` added to each likelihood."""
    likelihoods = logits.where(labels == ANOMALOUS_LABEL, -logits).float().sigmoid()
    return -(likelihoods + LABEL_NOISE).log().mean()
