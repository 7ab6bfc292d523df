"""The matcher's fitted coefficients. `python -m benchmarks.claims.fit DATA` writes their file."""

from functools import cache
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from lexgan.array_types import Float64Array

COEFFICIENTS_PATH = Path(__file__).parent / "data" / "coefficients.json"


class Stage(Struct, frozen=True):
    """A logistic regression on the features of a pair, and the logit that a pair must exceed.

    Attributes:
        weights: By feature name, in the order of the feature columns.
        thresholds: Pairs of an entry count and a threshold, in ascending order of count.
    """

    weights: dict[str, float]
    bias: float
    thresholds: list[tuple[int, float]]

    def compute_logits(self, features: Float64Array) -> Float64Array:
        # A matrix product could round a row differently depending on its position in the batch.
        return np.asarray((features * list(self.weights.values())).sum(1) + self.bias)

    def compute_threshold(self, entry_count: int) -> float:
        """Interpolate in the logarithm of `entry_count`, because each entry can be matched by chance."""
        entry_counts, thresholds = zip(*self.thresholds, strict=True)
        return float(np.interp(np.log(max(entry_count, 1)), np.log(entry_counts), thresholds))


class Coefficients(Struct, frozen=True):
    """The stages of the cascade. Each one scores only the pairs that passed the previous one.

    Attributes:
        screening: On the lexical features.
        static: On the lexical and the semantic features. It decides if there is no reranker.
        reranking_margin: How far below the threshold of `static` a pair may be and still be reranked.
        reranking: On the logit of `static`, the reranker's similarity and the post's length.
    """

    screening: Stage
    static: Stage
    reranking_margin: float
    reranking: Stage


@cache
def load_coefficients() -> Coefficients:
    return msgspec.json.decode(COEFFICIENTS_PATH.read_bytes(), type=Coefficients)
