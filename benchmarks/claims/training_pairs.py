"""The labelled pairs of a post and a claim on which the matcher's static stages are fitted."""

from collections.abc import Sequence
from random import Random

import numpy as np

from benchmarks.claims.data import ClaimPost, build_long_posts
from lexgan import Claim
from lexgan.array_types import BoolArray, Float64Array
from lexgan.matching.entries import EntryEncoder, EntryGroup
from lexgan.matching.index import EntryIndex
from lexgan.matching.lexical_features import DENSITY_CANDIDATE_COUNT, compute_lexical_features
from lexgan.matching.lexicon import load_lexicon
from lexgan.matching.matcher import MIN_SHARED_IDF, encode_windows
from lexgan.matching.semantic_features import compute_semantic_features

SYNTHETIC_POST_COUNT = 200
MAX_SHORT_CLAIM_WORDS = 7


def encode_claims(claims: Sequence[Claim]) -> EntryGroup:
    return EntryGroup(EntryEncoder().encode([(claim.text, claim.title) for claim in claims]))


def build_training_pairs(
    claims: Sequence[Claim], posts: Sequence[ClaimPost], negatives: dict[str, list[str]]
) -> tuple[Float64Array, BoolArray]:
    """Return the features and the label of each candidate pair.

    The claims are indexed with and without their titles, because reviews and many claims have none.
    """
    negative_posts = [ClaimPost(text, []) for texts in negatives.values() for text in texts]
    long_posts = [ClaimPost(text, []) for text in build_long_posts(negatives["everyday"])]
    synthetic_posts = _quote_short_claims(claims, negatives["everyday"])
    untitled_claims = [Claim(claim.id, claim.text) for claim in claims]
    results = [
        compute_pair_features(claims, [*posts, *negative_posts, *long_posts]),
        compute_pair_features(untitled_claims, [*posts, *negative_posts, *synthetic_posts]),
    ]
    return np.vstack([features for features, _ in results]), np.hstack([labels for _, labels in results])


def compute_pair_features(
    claims: Sequence[Claim], posts: Sequence[ClaimPost]
) -> tuple[Float64Array, BoolArray]:
    lexicon = load_lexicon()
    index = EntryIndex([encode_claims(claims)], lexicon)
    windows, post_indices = encode_windows([post.text for post in posts])
    pairs = index.search(windows, DENSITY_CANDIDATE_COUNT, MIN_SHARED_IDF)
    lexical_features = compute_lexical_features(windows, pairs, index, lexicon)
    features = np.hstack([lexical_features, compute_semantic_features(windows, pairs, index, lexicon)])
    index_pairs = zip(post_indices[pairs.query_indices].tolist(), pairs.entry_indices.tolist(), strict=True)
    labels = [
        claims[entry_index].id in posts[post_index].claim_ids for post_index, entry_index in index_pairs
    ]
    return features, np.array(labels)


def _quote_short_claims(claims: Sequence[Claim], everyday_texts: Sequence[str]) -> list[ClaimPost]:
    """Return short claims, each followed by some chatter. Few real posts in the data repeat a short claim."""
    rng = Random(0)
    short_claims = [claim for claim in claims if len(claim.text.split()) <= MAX_SHORT_CLAIM_WORDS]
    return [
        ClaimPost(" ".join([claim.text, *chatter.split()[: rng.randrange(10)]]), [claim.id])
        for claim, chatter in zip(
            rng.sample(short_claims, SYNTHETIC_POST_COUNT), everyday_texts, strict=False
        )
    ]
