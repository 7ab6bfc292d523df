"""The Snopes claims and posts, and the unrelated posts that must not match them."""

import gzip
import json
import zlib
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Any, Literal, NamedTuple

from benchmarks.harness.input_data import read_distinct_texts
from lexgan import Claim
from lexgan.text.normalization import normalize_texts
from lexgan.text.story_key import extract_story_words

type Split = Literal["lexicon", "train", "dev"]

NEGATIVE_FILES = {"everyday": "everyday_tweets", "news": "news_posts"}
LONG_POST_COUNT = 6000
LARGE_COLLECTION_SIZE = 250_000
# The lexicon has its own split, because its frequencies would make the rare words of a fitting post common.
SPLIT_BY_HASH = ("lexicon", "train", "train", "dev", "dev")


class ClaimPost(NamedTuple):
    text: str
    claim_ids: list[str]


def read_rows(data_directory: Path, name: str) -> list[dict[str, Any]]:
    with gzip.open(data_directory / f"{name}.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


def read_snopes_claims(data_directory: Path) -> list[Claim]:
    return [
        Claim(row["id"], row["claim"], row["title"]) for row in read_rows(data_directory, "snopes_claims")
    ]


def read_snopes_posts(data_directory: Path, split: Split) -> list[ClaimPost]:
    rows = read_rows(data_directory, "snopes_posts")
    return [ClaimPost(row["text"], row["claim_ids"]) for row in rows if row["split"] == split]


def read_negatives(data_directory: Path, split: Split) -> dict[str, list[str]]:
    """Return one split of the everyday and news posts, shuffled. Reposts are removed."""
    negatives = {}
    for kind, file_name in NEGATIVE_FILES.items():
        texts = [row["text"] for row in read_rows(data_directory, file_name)]
        texts_by_words = dict(zip(extract_story_words(normalize_texts(texts)), texts, strict=True))
        negatives[kind] = [
            text
            for words, text in texts_by_words.items()
            if SPLIT_BY_HASH[zlib.crc32(words) % len(SPLIT_BY_HASH)] == split
        ]
        Random(0).shuffle(negatives[kind])
    return negatives


def build_long_posts(texts: Sequence[str]) -> list[str]:
    """Join `texts` in threes. The negatives are shorter than most Snopes posts, and than many real ones."""
    return [" ".join(texts[start : start + 3]) for start in range(0, 3 * LONG_POST_COUNT, 3)]


def build_large_collection(data_directory: Path, split: Split) -> list[Claim]:
    """Return `LARGE_COLLECTION_SIZE` claims, none of which comes from the files of the negatives.

    It has the Snopes claims, and the distinct posts and headlines of rumor_corpora and PHEME. Each remaining
    claim joins the first half of one of those texts to the second half of another, which preserves the
    distribution of words and phrases. The splits have different random pairs.
    """
    claims = read_snopes_claims(data_directory)
    texts = [row["text"] for row in read_rows(data_directory, "rumor_corpora")]
    texts = list(dict.fromkeys(texts + read_distinct_texts(data_directory / "pheme.jsonl")))
    word_lists = [text.split() for text in texts + [claim.text for claim in claims]]
    rng = Random(split)
    for _ in range(LARGE_COLLECTION_SIZE - len(claims) - len(texts)):
        first, second = rng.sample(word_lists, 2)
        texts.append(" ".join(first[: len(first) // 2] + second[len(second) // 2 :]))
    return claims + [Claim(str(index), text) for index, text in enumerate(texts)]
