"""Writes the matcher's lexicon and coefficients, from the `train` posts and their share of the negatives.

python -m benchmarks.claims.fit DATA
"""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import msgspec
import numpy as np
import safetensors.numpy
import typer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.claims.cached_reranker import CachedReranker
from benchmarks.claims.data import (
    ClaimPost,
    build_large_collection,
    read_negatives,
    read_snopes_claims,
    read_snopes_posts,
)
from benchmarks.claims.lexicon import build_lexicon
from benchmarks.claims.training_pairs import build_training_pairs, encode_claims
from lexgan import Claim
from lexgan.array_types import BoolArray, Float64Array
from lexgan.matching.coefficients import COEFFICIENTS_PATH, Coefficients, Stage
from lexgan.matching.lexical_features import LEXICAL_FEATURE_NAMES
from lexgan.matching.lexicon import LEXICON_PATH
from lexgan.matching.matcher import MAX_RERANKED_ENTRIES, RERANKING_FEATURE_NAMES, Matcher, is_in_scope
from lexgan.matching.reranker import Reranker
from lexgan.matching.semantic_features import SEMANTIC_FEATURE_NAMES
from lexgan.model.artifact import encode_indented_json

L2_PENALTY = 10.0
SIGNIFICANT_DECIMALS = 4
# The fractions of the fitting negatives that may match. They leave a margin below 0.2% and 0.5%.
STATIC_FALSE_MATCH_RATES = {"everyday": 0.0014, "news": 0.0028}
RERANKING_FALSE_MATCH_RATES = {"everyday": 0.0014, "news": 0.0035}
LARGE_COLLECTION_FALSE_MATCH_RATES = {"everyday": 0.003, "news": 0.003}
RERANKING_MARGIN = 3.0
SCREENING_RECALL = 0.99  # Of the pairs within `RERANKING_MARGIN` of the static threshold.
UNLIMITED_THRESHOLDS = [(1, -1000.0)]


def fit_stage(feature_names: Sequence[str], features: Float64Array, labels: BoolArray) -> Stage:
    """Return a logistic regression that passes every pair."""
    scaler = StandardScaler().fit(features)
    regression = LogisticRegression(alpha=L2_PENALTY, solver="newton-cholesky")
    regression.fit(scaler.transform(features), labels)
    weights = np.round(regression.coef_[0] / scaler.scale_, SIGNIFICANT_DECIMALS)
    bias = round(float(regression.intercept_[0] - weights @ scaler.mean_), SIGNIFICANT_DECIMALS)
    return Stage(dict(zip(feature_names, weights.tolist(), strict=True)), bias, UNLIMITED_THRESHOLDS)


def calibrate_threshold(matcher: Matcher, negatives: dict[str, list[str]], rates: dict[str, float]) -> float:
    """Return the lowest logit that holds `rates`. The deciding stage must have `UNLIMITED_THRESHOLDS`."""
    thresholds = []
    for kind, texts in negatives.items():
        pairs = matcher.score_pairs(texts)
        matched_posts = set()
        for index in np.argsort(-pairs.logits):
            post_index = pairs.post_indices[index]
            if is_in_scope(texts[post_index], matcher.entries[pairs.entry_indices[index]]):
                matched_posts.add(post_index)
            if len(matched_posts) > rates[kind] * len(texts):
                break
        thresholds.append(pairs.logits[index])
    return round(float(max(thresholds)), SIGNIFICANT_DECIMALS)


def fit_reranking_stage(
    matcher: Matcher, claims: Sequence[Claim], posts: Sequence[ClaimPost], negative_texts: Sequence[str]
) -> Stage:
    """Fit on the pairs that `matcher` reranks: those of `posts` with their claims, and the negatives'."""
    all_posts = [*posts, *(ClaimPost(text, []) for text in negative_texts)]
    texts = [post.text for post in all_posts]
    pairs = matcher.score_static_pairs(texts, -RERANKING_MARGIN).truncate(MAX_RERANKED_ENTRIES)
    labels = [
        claims[entry_index].id in all_posts[post_index].claim_ids
        for post_index, entry_index in zip(pairs.post_indices, pairs.entry_indices, strict=True)
    ]
    features = matcher.compute_reranking_features(texts, pairs)
    is_used = np.array(labels) | (pairs.post_indices >= len(posts))
    return fit_stage(RERANKING_FEATURE_NAMES, features[is_used], np.array(labels)[is_used])


def fit_coefficients(data_directory: Path, reranker: Reranker) -> Coefficients:
    claims = read_snopes_claims(data_directory)
    posts = read_snopes_posts(data_directory, "train")
    negatives = read_negatives(data_directory, "train")
    features, labels = build_training_pairs(claims, posts, negatives)
    lexical_features = features[:, : len(LEXICAL_FEATURE_NAMES)]
    screening = fit_stage(LEXICAL_FEATURE_NAMES, lexical_features, labels)
    static = fit_stage(LEXICAL_FEATURE_NAMES + SEMANTIC_FEATURE_NAMES, features, labels)

    # Calibrate each stage at two collection sizes. Smaller and larger collections use the nearer threshold.
    groups = [encode_claims(claims), encode_claims(build_large_collection(data_directory, "train"))]
    sizes = [len(group.entries) for group in groups]
    coefficients = Coefficients(screening, static, RERANKING_MARGIN, static)
    static_thresholds = [
        calibrate_threshold(Matcher([group], None, coefficients), negatives, rates)
        for group, rates in zip(
            groups, [STATIC_FALSE_MATCH_RATES, LARGE_COLLECTION_FALSE_MATCH_RATES], strict=True
        )
    ]
    screening_logits, static_logits = (
        screening.compute_logits(lexical_features),
        static.compute_logits(features),
    )
    screening_thresholds = [
        np.quantile(screening_logits[static_logits > threshold - RERANKING_MARGIN], 1 - SCREENING_RECALL)
        for threshold in static_thresholds
    ]
    screening = _set_thresholds(screening, sizes, screening_thresholds)
    static = _set_thresholds(static, sizes, static_thresholds)

    coefficients = Coefficients(screening, static, RERANKING_MARGIN, static)
    negative_texts = [text for texts in negatives.values() for text in texts]
    reranking = fit_reranking_stage(
        Matcher(groups[:1], reranker, coefficients), claims, posts, negative_texts
    )
    coefficients = Coefficients(screening, static, RERANKING_MARGIN, reranking)
    reranking_thresholds = [
        calibrate_threshold(Matcher([group], reranker, coefficients), negatives, rates)
        for group, rates in zip(
            groups, [RERANKING_FALSE_MATCH_RATES, LARGE_COLLECTION_FALSE_MATCH_RATES], strict=True
        )
    ]
    reranking = _set_thresholds(reranking, sizes, reranking_thresholds)
    return Coefficients(screening, static, RERANKING_MARGIN, reranking)


def _set_thresholds(stage: Stage, entry_counts: Sequence[int], thresholds: Sequence[float]) -> Stage:
    rounded_thresholds = np.round(thresholds, SIGNIFICANT_DECIMALS).tolist()
    return msgspec.structs.replace(stage, thresholds=list(zip(entry_counts, rounded_thresholds, strict=True)))


def main(data: Path) -> None:
    claim_texts = [claim.text for claim in read_snopes_claims(data)]
    lexicon = build_lexicon([*read_negatives(data, "lexicon").values(), claim_texts])
    LEXICON_PATH.write_bytes(safetensors.numpy.save(asdict(lexicon)))
    reranker = CachedReranker()
    COEFFICIENTS_PATH.write_bytes(encode_indented_json(fit_coefficients(data, reranker)))
    reranker.save()


if __name__ == "__main__":
    typer.run(main)
