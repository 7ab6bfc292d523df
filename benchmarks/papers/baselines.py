"""The LEX-GAN paper's neural baselines (appendix A), and TF-IDF with logistic regression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.papers.ablations import train_networks
from lexgan.evaluation.metrics import compute_auroc
from lexgan.networks.batching import predict_in_batches
from lexgan.networks.config import NetworkConfig
from lexgan.networks.container import Networks
from lexgan.networks.discriminators import Classifier
from lexgan.networks.layers import Convolution, Embedding
from lexgan.text.ragged_array import RaggedArray
from lexgan.text.special_pieces import PAD_ID
from lexgan.training.adversarial_phase import build_classifier_parameter_groups
from lexgan.training.batching import Corpus
from lexgan.training.job import TrainingJob
from lexgan.training.phase import OptimizerStep, ParameterGroups, Phase, TrainingContext

VAE_LATENT_DIM = 32
VAE_KL_WEIGHT = 0.05
VAE_EPOCHS = 4
VAE_BATCH_SIZE = 64
VAE_LEARNING_RATE = 1e-2
EDIT_BATCH_SIZE = 256


class LayerSizes(NamedTuple):
    """The output sizes of a baseline's two LSTM or convolutional layers, and of its hidden dense layer."""

    first: int
    second: int
    dense: int


RUMOR_LAYER_SIZES = {
    "LSTM": LayerSizes(32, 16, 8),
    "CNN": LayerSizes(32, 16, 8),
    "VAE-LSTM": LayerSizes(32, 16, 8),
    "VAE-CNN": LayerSizes(32, 64, 16),
}
GENE_LAYER_SIZES = {
    "LSTM": LayerSizes(64, 32, 8),
    "CNN": LayerSizes(32, 64, 16),
    "VAE-LSTM": LayerSizes(32, 32, 8),
    "VAE-CNN": LayerSizes(32, 64, 16),
}


class VariationalAutoencoder(nn.Module):
    """The paper's EM-32-32-32-OUT encoder and IN-32-32-OUT decoder.

    Each position has a latent vector, from which the decoder reconstructs that position's embedding.
    """

    def __init__(self, embedding: Embedding) -> None:
        super().__init__()
        self.embedding_dim = VAE_LATENT_DIM  # The width of the output of `forward`.
        self.embedding = embedding
        self.encoder = nn.LSTM(embedding.embedding_dim, 32, num_layers=2, batch_first=True)
        self.posterior = nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 2 * VAE_LATENT_DIM))
        self.decoder = nn.LSTM(VAE_LATENT_DIM, 32, num_layers=2, batch_first=True)
        self.output_layer = nn.Linear(32, embedding.embedding_dim)

    @torch.no_grad()
    def forward(self, ids: Tensor) -> Tensor:
        """Return the posterior mean `[batch, length, VAE_LATENT_DIM]`, a classifier's frozen embedding."""
        mean, _ = self._compute_posterior(self.embedding(ids))
        return mean * (ids != PAD_ID).unsqueeze(2)

    def compute_loss(self, ids: Tensor) -> Tensor:
        """Return the squared reconstruction error plus the weighted KL divergence, averaged over pieces."""
        embedded = self.embedding(ids)
        mean, log_variance = self._compute_posterior(embedded)
        latent = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        reconstruction = self.output_layer(self.decoder(latent)[0])
        squared_error = (reconstruction - embedded).square().sum(2)
        kl_divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(2) / 2
        position_losses: Tensor = squared_error + VAE_KL_WEIGHT * kl_divergence
        return position_losses[ids != PAD_ID].mean()

    def _compute_posterior(self, embedded: Tensor) -> tuple[Tensor, Tensor]:
        """Return the latent mean and log-variance, both `[batch, length, VAE_LATENT_DIM]`."""
        encoder_states = self.encoder(embedded)[0]
        mean, log_variance = self.posterior(encoder_states).chunk(2, dim=2)
        return mean, log_variance


class BaselineClassifier(Classifier):
    """Two LSTM or convolutional layers and a dense head, with the same pooling as D_classify."""

    def __init__(
        self,
        config: NetworkConfig,
        embedding: Embedding | VariationalAutoencoder,
        is_recurrent: bool,
        layer_sizes: LayerSizes,
    ) -> None:
        super().__init__(len(config.classes), config.has_edited_classes)
        self.embedding = embedding
        self.fixed_length = config.max_length if config.positional else None
        create_layer = (
            partial(nn.LSTM, batch_first=True) if is_recurrent else partial(Convolution, window_size=3)
        )
        size_pairs = pairwise((embedding.embedding_dim, layer_sizes.first, layer_sizes.second))
        self.layers = nn.ModuleList(
            create_layer(input_size, output_size) for input_size, output_size in size_pairs
        )
        feature_count = layer_sizes.second * (self.fixed_length or 1)
        self.dense = nn.Sequential(
            nn.Dropout(0.3),
            nn.Linear(feature_count, layer_sizes.dense),
            nn.LeakyReLU(0.1),
            nn.Linear(layer_sizes.dense, self.output_count),
        )

    def forward(self, ids: Tensor) -> Tensor:
        mask = ids != PAD_ID
        features = self.embedding(ids)
        for layer in self.layers:
            features = layer(features)[0] if isinstance(layer, nn.LSTM) else layer(features, mask)
        if self.fixed_length:
            pooled = features[:, : self.fixed_length].flatten(1)
        else:
            pooled = features.where(mask.unsqueeze(2), -1).amax(1)  # no feature is below -1
        logits: Tensor = self.dense(pooled)
        return logits


@dataclass
class SupervisedPhase(Phase):
    """Train only `networks.d_classify`, by cross-entropy on the labelled corpus."""

    def get_parameter_groups(self) -> dict[str, ParameterGroups]:
        classifier = self.context.networks.d_classify
        return {"classifier": build_classifier_parameter_groups(classifier, self.learning_rate)}

    def generate_steps(self, epoch: int) -> Iterator[OptimizerStep]:
        for ids, labels in self.generate_batches(self.context.training.labelled):
            loss = F.cross_entropy(self.context.networks.d_classify(ids), labels)
            yield OptimizerStep("classifier", loss, {})

    def compute_validation_score(self) -> float:
        corpus = self.context.validation.labelled
        logits = predict_in_batches(self.context.networks.d_classify, corpus.sequences)
        return compute_auroc(corpus.labels, logits.softmax(1))


def pretrain_vae(job: TrainingJob) -> VariationalAutoencoder:
    """Train a variational autoencoder on the labelled training text of `job`, with frozen word vectors."""
    context = job.create_context()
    vae = VariationalAutoencoder(Embedding(context.networks.vectors, tuned_piece_count=0))
    optimizer = torch.optim.Adam(vae.parameters(), VAE_LEARNING_RATE)
    context.seed_rngs()
    for _ in range(VAE_EPOCHS):
        for batch in context.training.labelled.split_into_batches(VAE_BATCH_SIZE, context.rng):
            optimizer.zero_grad()
            torch.autograd.backward(vae.compute_loss(batch.to_batch().ids))
            optimizer.step()
    return vae


def train_neural_baseline(job: TrainingJob, model_name: str, vae: VariationalAutoencoder) -> TrainingContext:
    """Return a context whose `networks.d_classify` is the trained baseline `model_name`.

    `model_name` is a key of `RUMOR_LAYER_SIZES` or `GENE_LAYER_SIZES`. Only the "VAE-" baselines use `vae`.
    """
    context = job.create_context()
    config = job.network_config
    embedding = vae if model_name.startswith("VAE") else context.networks.create_embedding()
    sizes_by_model = GENE_LAYER_SIZES if config.positional else RUMOR_LAYER_SIZES
    context.networks.d_classify = BaselineClassifier(
        config, embedding, is_recurrent=model_name.endswith("LSTM"), layer_sizes=sizes_by_model[model_name]
    )
    phase = partial(SupervisedPhase, name=model_name, epochs=10, early_stopping_epochs=2, learning_rate=3e-3)
    return train_networks(context, [phase])


def append_edited_rows(clean_corpus: Corpus, lex_gan: Networks, replacement_rate: float) -> Corpus:
    """Return the rows of `clean_corpus`, followed by each row as edited by the generators of `lex_gan`.

    This is the paper's PHEME+PHEME'.
    """
    ids, labels = clean_corpus.to_batch()
    edited_batches = [
        lex_gan.generators.edit_sequences(batch_ids, replacement_rate)[0]
        for batch_ids in torch.split(ids, EDIT_BATCH_SIZE)
    ]
    mixed_ids = torch.cat([ids, *edited_batches]).numpy()
    piece_mask = mixed_ids != PAD_ID
    sequences = RaggedArray.from_lengths(mixed_ids[piece_mask], piece_mask.sum(1))
    return Corpus(sequences, np.r_[labels, lex_gan.d_classify.get_edited_labels(labels)])


def augment_job_with_edits(job: TrainingJob, lex_gan: Networks, replacement_rate: float) -> TrainingJob:
    """Return a copy of `job` with `append_edited_rows` applied to the labelled corpus of both splits."""
    training_corpus = append_edited_rows(job.training.labelled, lex_gan, replacement_rate)
    validation_corpus = append_edited_rows(job.validation.labelled, lex_gan, replacement_rate)
    return replace(
        job,
        training=replace(job.training, labelled=training_corpus),
        validation=replace(job.validation, labelled=validation_corpus),
    )


def fit_tfidf_classifier(
    texts: Sequence[str], labels: Sequence[int], character_ngrams: bool = True
) -> Pipeline:
    """Fit logistic regression on the TF-IDF of the whitespace-separated words of `texts`.

    `character_ngrams` adds character 2- to 5-grams, and word bigrams too.
    """
    word_ngram_range = (1, 2) if character_ngrams else (1, 1)
    vectorizers = [TfidfVectorizer(ngram_range=word_ngram_range, token_pattern=r"\S+", sublinear_tf=True)]
    if character_ngrams:
        vectorizers.append(
            TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True)
        )
    classifier = LogisticRegression(alpha=0.1, max_iter=300)
    return make_pipeline(make_union(*vectorizers), classifier).fit(texts, labels)
