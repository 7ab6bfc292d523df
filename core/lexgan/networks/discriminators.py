"""LEX-GAN's discriminative model (section 3.2): D_explain and D_classify."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lexgan.networks.layers import Convolution, Embedding, Tagger
from lexgan.text.special_pieces import PAD_ID

NON_RUMOR_LABEL = 0
RUMOR_LABEL = 1


class DExplain(Tagger):
    """Outputs, for each position, the logit that its piece was replaced."""


class Classifier(nn.Module):
    """The base class of classifiers whose `forward` maps piece ids to logits `[batch, output_count]`.

    The first `class_count` outputs are the classes. With `has_edited_classes`, another `class_count` outputs
    follow, one for the edited sequences of each class.
    """

    def __init__(self, class_count: int, has_edited_classes: bool) -> None:
        super().__init__()
        self.class_count = class_count
        self.has_edited_classes = has_edited_classes
        self.output_count = class_count * (2 if has_edited_classes else 1)

    def get_edited_labels(self, labels: Tensor) -> Tensor:
        """Return the target labels of edited sequences whose originals have `labels`.

        Without edited classes every edited sequence is labelled a rumor, as in the paper's rumor task.
        """
        if self.has_edited_classes:
            return labels + self.class_count
        return torch.full_like(labels, RUMOR_LABEL)

    def compute_unedited_probability(self, ids: Tensor) -> Tensor:
        """Return the total probability `[batch]` of the outputs that are never an edited sequence's label."""
        probabilities: Tensor = self(ids).softmax(1)
        first_edited_label = self.class_count if self.has_edited_classes else RUMOR_LABEL
        return probabilities[:, :first_edited_label].sum(1)

    def compute_class_logits(self, ids: Tensor) -> Tensor:
        """Return logits `[batch, class_count]`, each class including its edited sequences."""
        return self.merge_edited_classes(self(ids))

    def merge_edited_classes(self, logits: Tensor) -> Tensor:
        """Reduce `[batch, output_count]` to `[batch, class_count]` by log-sum-exp within each class."""
        outputs_per_class = self.output_count // self.class_count
        return logits.view(-1, outputs_per_class, self.class_count).logsumexp(1)

    def compute_rumor_logit(self, ids: Tensor) -> Tensor:
        """Return the log-odds `[batch]` of the second of two classes."""
        return self.reduce_to_rumor_logit(self(ids))

    def reduce_to_rumor_logit(self, logits: Tensor) -> Tensor:
        """Reduce `[batch, output_count]` to the log-odds `[batch]` of the second of two classes."""
        class_logits = self.merge_edited_classes(logits)
        return class_logits[:, RUMOR_LABEL] - class_logits[:, NON_RUMOR_LABEL]


class MonotoneHead(nn.Module):
    """An output layer whose rumor logit is non-decreasing in every feature.

    Features are maxima over a post, so appending text cannot lower them and cannot hide a rumor.

    Attributes:
        rumor: Computes the rumor logit, with the absolute values of its weights.
        edited: Computes the logit that the sequence was edited.
    """

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.rumor = nn.Linear(feature_count, 1)
        self.edited = nn.Linear(feature_count, 1)
        nn.init.constant_(self.rumor.bias, -3.0)

    def forward(self, features: Tensor) -> Tensor:
        """Return logits `[batch, 4]`: non-rumor, rumor, edited non-rumor and edited rumor."""
        rumor_logit = F.linear(features, self.rumor.weight.abs(), self.rumor.bias)
        edited_logit = self.edited(features)
        return torch.cat(
            [torch.zeros_like(rumor_logit), rumor_logit, edited_logit, rumor_logit + edited_logit], 1
        )


class DClassify(Classifier):
    """The paper's EM-32-64-16-OUT classifier.

    A post's features are max-pooled. Gene sequences, in which position matters, have a `fixed_length` and
    their features are flattened. A `monotone` classifier has no dropout, which would lower the maxima during
    training.

    Attributes:
        first: The first convolution.
        second: The second convolution.
        dense: The output head.
    """

    RECEPTIVE_RADIUS = 2  # a position's features depend on this many pieces on either side

    def __init__(
        self,
        embedding: Embedding,
        class_count: int,
        has_edited_classes: bool,
        fixed_length: int | None,
        monotone: bool,
    ) -> None:
        super().__init__(class_count, has_edited_classes)
        self.fixed_length = fixed_length
        self.embedding = embedding
        self.word_dropout = nn.Dropout1d(0.0 if fixed_length or monotone else 0.25)
        self.first = Convolution(embedding.embedding_dim, 32, window_size=3)
        self.second = Convolution(32, 64, window_size=3)
        self.dense = MonotoneHead(64) if monotone else self._create_mlp_head(64 * (fixed_length or 1))

    def _create_mlp_head(self, feature_count: int) -> nn.Module:
        return nn.Sequential(
            nn.Dropout(0.5), nn.Linear(feature_count, 16), nn.LeakyReLU(0.1), nn.Linear(16, self.output_count)
        )

    def forward(self, ids: Tensor) -> Tensor:
        features = self.extract_features(ids)
        pooled = features[:, : self.fixed_length].flatten(1) if self.fixed_length else features.amax(1)
        logits: Tensor = self.dense(pooled)
        return logits

    def extract_features(self, ids: Tensor) -> Tensor:
        """Return features `[batch, length, 64]`, which are non-negative, and zero at padding."""
        mask = ids != PAD_ID
        embedded = self.word_dropout(self.embedding(ids))
        features: Tensor = self.second(self.first(embedded, mask), mask)
        return features
