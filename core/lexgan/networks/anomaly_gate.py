"""The anomaly paper's gate (sections III and IV): an autoencoder over discriminator activations."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lexgan.networks.discriminators import NON_RUMOR_LABEL, RUMOR_LABEL
from lexgan.networks.surprisal import Surprisal
from lexgan.networks.textgan import DiscriminatorActivations, TextDiscriminator
from lexgan.text.special_pieces import BLANK_ID, PAD_ID

SIGMOID_TEMPERATURE = 3.0  # keeps anomaly scores from saturating at 0 or 1
# This multiple of a typical activation is scaled to 1, the largest value that the tanh output can reach.
ACTIVATION_RANGE = 3.0


class Autoencoder(nn.Module):
    """An LSTM encoder-decoder. `out` is the output layer, applied at each step."""

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.encoder = nn.LSTM(feature_count, feature_count, batch_first=True)
        self.decoder = nn.LSTM(feature_count, feature_count, batch_first=True)
        self.out = nn.Sequential(nn.Linear(feature_count, feature_count), nn.Tanh())

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the mean squared reconstruction error `[batch]` of `[batch, layer_count, feature_count]`."""
        latent = self.encoder(inputs)[0][:, -1:]
        decoder_inputs = torch.cat([latent] * int(inputs.shape[1]), 1)
        reconstruction: Tensor = self.out(self.decoder(decoder_inputs)[0])
        return (reconstruction - inputs).square().mean((1, 2))


class AnomalyGate(nn.Module):
    """Scores how unlike the training text a sequence is.

    The discriminator's outputs are the ordinary classes, then `anomaly_kind_count` labelled kinds of anomaly,
    then generated text.

    Attributes:
        centre: The training mean of each activation, `[layer_count, feature_count]`.
        spread: The training standard deviation of each activation, with the same shape.
        surprisal_weight: The weight of the surprisal in the anomaly logit.
        news_weight: The weight of the discount for text that resembles breaking news. It is zero except in
            stored models of format 1's default recipe.
        limit: The anomaly logit at which the anomaly score is 0.5.
    """

    centre: Tensor
    spread: Tensor
    surprisal_weight: Tensor
    news_weight: Tensor
    limit: Tensor

    def __init__(self, discriminator: TextDiscriminator, anomaly_kind_count: int, piece_count: int) -> None:
        super().__init__()
        self.anomaly_kind_count = anomaly_kind_count
        self.discriminator = discriminator
        self.feature_count = max(discriminator.out.in_features, discriminator.out.out_features)
        self.autoencoder = Autoencoder(self.feature_count)
        self.surprisal = Surprisal(piece_count)
        layer_count = len(discriminator.convolutions) + 2  # the hidden and output layers
        self.register_buffer("centre", torch.zeros(layer_count, self.feature_count))
        self.register_buffer("spread", torch.ones(layer_count, self.feature_count))
        self.register_buffer("surprisal_weight", torch.zeros(()))
        self.register_buffer("news_weight", torch.zeros(()))
        self.register_buffer("limit", torch.zeros(()))

    def forward(self, ids: Tensor) -> Tensor:
        """Return anomaly scores `[batch]` in [0, 1].

        A score is at least the fraction of the row that the tokenizer could not encode (`BLANK_ID`).
        """
        unencodable_fraction = (ids == BLANK_ID).sum(1).to(self.limit) / (ids != PAD_ID).sum(1).clamp(min=1)
        margins = self.compute_anomaly_logit(ids) - self.limit
        return (margins / SIGMOID_TEMPERATURE).sigmoid().maximum(unencodable_fraction)

    def compute_anomaly_logit(self, ids: Tensor) -> Tensor:
        """Return `[batch]`: the novelty, plus the log-odds of a labelled anomaly, minus the news discount."""
        activations = self.compute_activations(ids)
        real_logits = activations.logits[:, :-1]
        class_count = int(real_logits.shape[1]) - self.anomaly_kind_count
        class_logits, kind_logits = torch.split(real_logits, [class_count, self.anomaly_kind_count], 1)
        kind_log_odds = kind_logits.logsumexp(1) - class_logits.logsumexp(1) if self.anomaly_kind_count else 0
        news_score = F.softplus(class_logits[:, RUMOR_LABEL] - class_logits[:, NON_RUMOR_LABEL] + 1)
        return self.compute_novelty(ids, activations) + kind_log_odds - self.news_weight * news_score

    def compute_activations(self, ids: Tensor) -> DiscriminatorActivations:
        """Embed `ids` and run the discriminator."""
        embedded = self.discriminator.embedding(ids)
        activations: DiscriminatorActivations = self.discriminator(embedded, ids != PAD_ID)
        return activations

    def stack_activations(self, activations: DiscriminatorActivations) -> Tensor:
        """Zero-pad and stack the unscaled activations into `[batch, layer_count, feature_count]`."""
        real_logits = activations.logits[:, :-1]
        layer_outputs = [
            *activations.pooled.unbind(1),
            activations.hidden,
            real_logits - real_logits.mean(1, keepdim=True),
        ]
        return torch.stack([self._pad_features(layer_output) for layer_output in layer_outputs], 1)

    def _pad_features(self, layer_output: Tensor) -> Tensor:
        padding = self.feature_count - int(layer_output.shape[1])  # `int` makes it a constant when traced
        return F.pad(layer_output, (0, padding)) if padding else layer_output

    def compute_autoencoder_error(self, stacked_activations: Tensor) -> Tensor:
        """Return the reconstruction error `[batch]` of the output of `stack_activations`.

        Each unit is standardised and each layer is L2-normalised. Unfamiliar text activates a layer weakly,
        so without normalisation it would lie near the mean and be easy to reconstruct.
        """
        normalized = F.normalize((stacked_activations - self.centre) / self.spread, dim=2)
        error: Tensor = self.autoencoder(normalized * self.feature_count**0.5 / ACTIVATION_RANGE)
        return error

    def compute_reconstruction_error(self, ids: Tensor) -> Tensor:
        """Return the autoencoder's reconstruction error `[batch]` for `ids`."""
        return self.compute_autoencoder_error(self.stack_activations(self.compute_activations(ids)))

    def compute_novelty(self, ids: Tensor, activations: DiscriminatorActivations) -> Tensor:
        """Return `log(reconstruction_error) + surprisal_weight * surprisal`, with shape `[batch]`."""
        surprisal: Tensor = self.surprisal(ids)
        reconstruction_error = self.compute_autoencoder_error(self.stack_activations(activations))
        return reconstruction_error.log() + self.surprisal_weight * surprisal
