"""Fine-tuning of a model's D_classify on feedback, without the data that it was first trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lexgan.inference.logits import compute_clipped_logit
from lexgan.model.artifact import Model
from lexgan.model.export import export_networks
from lexgan.networks.batching import predict_in_batches
from lexgan.retraining.feedback_dataset import FeedbackDataset
from lexgan.text.inverted_index import InvertedIndex
from lexgan.text.ragged_array import RaggedArray
from lexgan.text.special_pieces import SPECIAL_PIECES
from lexgan.text.tfidf import compute_idf, compute_tfidf
from lexgan.training.batching import Corpora, Corpus
from lexgan.training.embeddings import WordVectors
from lexgan.training.job import TrainingJob
from lexgan.training.phase import OptimizerStep, ParameterGroups, Phase
from lexgan.training.recipes import DEFAULT_RECIPE
from lexgan.training.trainer import TrainingState

PHASE_NAME = "onward"  # the value of `phase` in the history and the logs
EPOCH_COUNT = 6
LEARNING_RATE = 2e-3
DISTILLATION_WEIGHT = 5
RANDOM_ROW_WEIGHT = 2
RANDOM_ROW_COUNT = 20_000
RANDOM_ROW_LENGTH = 24
MIN_SIMILAR_COSINE = 0.1  # above this, a text counts as similar to a reviewed story
MIN_DISTILLATION_TEXT_COUNT = 100
VALIDATION_STRIDE = 10  # one distillation text in this many is held out
THRESHOLD_EPSILON = 0.001  # a threshold closer than this to 0 or 1 has no useful logit


@dataclass
class FineTuningPhase(Phase):
    """Train D_classify on the reviews, while distilling its earlier logits to limit forgetting.

    Those logits are the labels of the `soft_labelled` corpora, which hold traffic, and of the `unlabelled`
    corpus, which holds random pieces and so covers the subjects that traffic lacks. The cross-entropies are
    centred on `threshold_logit`, the logit of the rumor threshold, which must separate the two labels.
    """

    threshold_logit: float = 0.0

    def get_parameter_groups(self) -> dict[str, ParameterGroups]:
        return {"D_classify": {self.context.networks.d_classify: self.learning_rate}}

    def generate_steps(self, epoch: int) -> Iterator[OptimizerStep]:
        context = self.context
        reviewed_corpus = context.training.labelled
        class_weights = torch.as_tensor(len(reviewed_corpus) / 2 / np.bincount(reviewed_corpus.labels))
        for ids, labels in self.generate_batches(reviewed_corpus):
            label_loss = F.binary_cross_entropy_with_logits(
                self._compute_margins(ids), labels.float(), class_weights[labels].float()
            )
            traffic_loss = self._compute_distillation_loss(self._sample_shard(context.training.soft_labelled))
            random_ids, earlier_logits = self._sample_shard(context.training.unlabelled).to_batch()
            random_loss = F.mse_loss(self._compute_margins(random_ids), earlier_logits - self.threshold_logit)
            distillation_loss = DISTILLATION_WEIGHT * traffic_loss + RANDOM_ROW_WEIGHT * random_loss
            metrics = {"label loss": label_loss, "distillation loss": distillation_loss}
            yield OptimizerStep("D_classify", label_loss + distillation_loss, metrics)

    def compute_validation_score(self) -> float:
        """Return the negated distillation loss.

        It is only recorded. Reviews are too few to hold out for early stopping, so the last epoch is kept.
        """
        return -self._compute_distillation_loss(self.context.validation.soft_labelled).item()

    def _sample_shard(self, corpus: Corpus) -> Corpus:
        """Return this worker's shard of a random batch of `corpus`."""
        batch = corpus.sample_rows(self.global_batch_size, self.context.rng)
        return batch[self.context.get_shard_indices(len(batch))]

    def _compute_margins(self, ids: Tensor) -> Tensor:
        return self.context.networks.d_classify.compute_rumor_logit(ids) - self.threshold_logit

    def _compute_distillation_loss(self, corpus: Corpus) -> Tensor:
        ids, earlier_logits = corpus.to_batch()
        targets = (earlier_logits - self.threshold_logit).sigmoid()
        return F.binary_cross_entropy_with_logits(self._compute_margins(ids), targets)


def build_fine_tuning_job(live_model: Model, feedback: FeedbackDataset, seed: int) -> TrainingJob:
    """Return a job that starts from `live_model`. Pass its final state to `build_fine_tuned_model`."""
    training, validation = _build_corpora(live_model, feedback, seed)
    phase_factory = partial(
        FineTuningPhase,
        name=PHASE_NAME,
        epochs=EPOCH_COUNT,
        warmup_epochs=EPOCH_COUNT,
        learning_rate=LEARNING_RATE,
        threshold_logit=float(compute_clipped_logit(live_model.thresholds.rumor, THRESHOLD_EPSILON)),
    )
    return TrainingJob(
        recipe=replace(DEFAULT_RECIPE, name="fine-tuning", phases=(phase_factory,)),
        seed=seed,
        network_config=live_model.config,
        vocabulary=WordVectors(live_model.tokenizer.pieces, live_model.networks.vectors.table),
        training=training,
        validation=validation,
        untruncated_validation=validation,
        memory=None,
        initial_networks=live_model.exported_networks,
    )


def build_fine_tuned_model(live_model: Model, job: TrainingJob, state: TrainingState) -> Model:
    """Return `live_model` with the weights of `state`. Its tokenizer, thresholds and memory are kept."""
    return replace(live_model, exported_networks=export_networks(job.restore_networks(state)))


def _build_corpora(live_model: Model, feedback: FeedbackDataset, seed: int) -> tuple[Corpora, Corpora]:
    """Return the training and validation splits. All reviewed stories are in the first."""
    reviewed_ids = _encode_texts(live_model, [story.text for story in feedback.train_examples])
    reviewed_labels = np.array([story.is_rumor for story in feedback.train_examples], np.int64)
    reviewed_corpus = Corpus(reviewed_ids, reviewed_labels)

    traffic_ids = _encode_texts(live_model, _select_distillation_texts(live_model, feedback))
    traffic_corpus = _label_with_logits(live_model, traffic_ids)
    is_validation = np.arange(len(traffic_corpus)) % VALIDATION_STRIDE == 0

    empty_corpus = reviewed_corpus[np.arange(0)]
    random_corpus = _label_with_logits(live_model, _sample_random_rows(live_model, seed))
    create_corpora = partial(Corpora, everyday=empty_corpus, unlabelled=random_corpus, anomalies=empty_corpus)
    training = create_corpora(reviewed_corpus, soft_labelled=traffic_corpus[np.flatnonzero(~is_validation)])
    validation = create_corpora(empty_corpus, soft_labelled=traffic_corpus[np.flatnonzero(is_validation)])
    return training, validation


def _label_with_logits(model: Model, piece_ids: RaggedArray) -> Corpus:
    return Corpus(
        piece_ids, predict_in_batches(model.networks.d_classify.compute_rumor_logit, piece_ids).numpy()
    )


def _sample_random_rows(model: Model, seed: int) -> RaggedArray:
    """Return `RANDOM_ROW_COUNT` rows of pieces drawn by Zipf's law. The vocabulary is sorted by frequency."""
    first_id = len(SPECIAL_PIECES)
    quantiles = np.random.default_rng(seed).random(RANDOM_ROW_COUNT * RANDOM_ROW_LENGTH)
    piece_ids = first_id * (len(model.tokenizer.pieces) / first_id) ** quantiles
    return RaggedArray.from_lengths(piece_ids.astype(np.int64), np.full(RANDOM_ROW_COUNT, RANDOM_ROW_LENGTH))


def _encode_texts(model: Model, texts: Sequence[str]) -> RaggedArray:
    return model.tokenizer.encode(texts).truncate(model.config.max_length)


def _select_distillation_texts(live_model: Model, feedback: FeedbackDataset) -> list[str]:
    """Return the unlabelled texts that are similar to no reviewed story. The others' scores should change.

    The least similar of the others are added if needed, to reach `MIN_DISTILLATION_TEXT_COUNT`.
    """
    tokenizer = live_model.tokenizer
    texts = feedback.unlabelled_train_texts
    reviewed_texts = [story.text for story in feedback.train_examples]
    reviewed_words = tokenizer.hash_content_words(tokenizer.encode(reviewed_texts))
    traffic_words = tokenizer.hash_content_words(tokenizer.encode(texts))
    idf = compute_idf(reviewed_words, traffic_words)
    reviewed_index = InvertedIndex(compute_tfidf(reviewed_words, idf))
    neighbors = reviewed_index.search(compute_tfidf(traffic_words, idf), MIN_SIMILAR_COSINE)
    max_cosines = np.zeros(len(texts))
    np.maximum.at(max_cosines, neighbors.query_indices, neighbors.cosines)
    text_count = max(np.count_nonzero(max_cosines == 0), MIN_DISTILLATION_TEXT_COUNT)
    return [texts[index] for index in max_cosines.argsort(kind="stable")[:text_count]]
