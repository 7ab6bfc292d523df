"""The default recipe's D_classify, which scores a post by its most suspicious span."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lexgan.networks.discriminators import Classifier
from lexgan.networks.layers import Convolution, Embedding
from lexgan.text.special_pieces import PAD_ID

FILTER_COUNT = 32
WINDOW_SIZE = 3
INITIAL_LOG_PRIOR = -3.0


class SpanClassifier(Classifier):
    """Scores each position from its piece and the two adjacent ones, once for each task.

    A task's logit is `log_prior + max(span_score)` over all contiguous spans, the empty one included, where a
    span's score is the sum of its positions' scores. The rumor odds are the sum of the tasks' odds. A word
    can weaken the evidence around it, but appended text only adds spans, so it cannot hide a rumor.
    """

    def __init__(self, embedding: Embedding, task_count: int, max_length: int) -> None:
        super().__init__(class_count=2, has_edited_classes=False)
        self.max_length = max_length
        self.embedding = embedding
        self.first = Convolution(embedding.embedding_dim, FILTER_COUNT, WINDOW_SIZE)
        # Without a bias, padding scores zero.
        self.scorer = nn.Linear(FILTER_COUNT, task_count, bias=False)
        self.scorer.weight.data /= 10  # a sum over a long post would otherwise saturate the initial logits
        self.log_priors = nn.Parameter(torch.full((task_count,), INITIAL_LOG_PRIOR))

    def forward(self, ids: Tensor) -> Tensor:
        return F.pad(self.compute_rumor_logit(ids).unsqueeze(1), (1, 0))

    def compute_rumor_logit(self, ids: Tensor) -> Tensor:
        return self.compute_task_logits(ids).logsumexp(1)

    def compute_task_logits(self, ids: Tensor) -> Tensor:
        """Return the log-odds `[batch, task_count]` of each task."""
        return self.classify_embeddings(self.embedding(ids), ids != PAD_ID)

    def classify_embeddings(self, embedded: Tensor, mask: Tensor) -> Tensor:
        """Return the task logits of the output of `embedding`. `mask` is false at padding."""
        scores = self.score_features(self.first(embedded, mask))
        return self.maximize_spans_by_end(scores).amax(2) + self.log_priors

    def score_features(self, features: Tensor) -> Tensor:
        """Map `first`'s output `[batch, length, FILTER_COUNT]` to scores `[batch, task_count, length]`."""
        scores: Tensor = self.scorer(features)
        return scores.float().transpose(1, 2)

    def maximize_spans_by_end(self, scores: Tensor) -> Tensor:
        """Return the best score, or 0, of a span ending at each position of `[batch, channels, length]`."""
        prefix_scores = scores.cumsum(2)
        return prefix_scores + self.compute_running_maxima(-prefix_scores)

    def compute_running_maxima(self, values: Tensor) -> Tensor:
        """Return the cumulative maxima of `values` `[batch, channels, length]`, which start at 0."""
        if not torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            return values.cummax(2).values.relu()
        # ONNX has no cumulative maximum.
        return F.max_pool1d(F.pad(values, (self.max_length, 0)), self.max_length + 1, stride=1)
