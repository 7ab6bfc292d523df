"""Samples of normal and anomalous rows for the n-gram gate, which mix real text with synthetic text."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from lexgan.text.special_pieces import SPECIAL_PIECES
from lexgan.text.tokenizer import Tokenizer
from lexgan.training.batching import MIN_EPOCH_ROW_COUNT, Corpus
from lexgan.training.synthetic_text import TextSynthesizer, Tokens

NORMAL_LABEL = 0
ANOMALOUS_LABEL = 1
MAX_NORMAL_ROW_COUNT = 24_000
VARIANT_FRACTION = 0.5  # of the normal rows
# The anomalous rows of each source, per normal row.
LABELLED_ANOMALY_RATIO = 0.2
FOREIGN_TEXT_RATIO = 0.4
RANDOM_STRING_RATIO = 0.025
UNKNOWN_TOKEN = "\N{REPLACEMENT CHARACTER}"  # decodes the special pieces, and is encoded as `UNKNOWN_ID`


def sample_gate_corpus(
    normal_corpora: Sequence[Corpus],
    anomalies: Corpus,
    tokenizer: Tokenizer,
    foreign_languages: Sequence[str],
    rng: np.random.Generator,
    shard_count: int = 1,
) -> Corpus:
    """Return untruncated rows labelled `NORMAL_LABEL` or `ANOMALOUS_LABEL`.

    Args:
        normal_corpora: The sources of normal text. Their total size sets the number of rows, within limits.
        anomalies: The labelled anomalies, with one label per kind. It may be empty.
        tokenizer: The tokenizer that encoded the corpora.
        foreign_languages: The keys of `FUNCTION_WORDS` that the synthetic anomalies imitate.
        rng: The only source of randomness.
        shard_count: The number of rows is divided by this, for workers that each synthesise one shard.
    """
    normal_count = int(np.clip(sum(map(len, normal_corpora)), MIN_EPOCH_ROW_COUNT, MAX_NORMAL_ROW_COUNT))
    normal_count //= shard_count
    normal_rows = _sample_token_rows(normal_corpora, normal_count, tokenizer, rng)
    kind_corpora = [
        anomalies[np.flatnonzero(anomalies.labels == kind)] for kind in np.unique(anomalies.labels)
    ]
    anomaly_count = round(LABELLED_ANOMALY_RATIO * normal_count)
    anomaly_rows = _sample_token_rows(kind_corpora, anomaly_count, tokenizer, rng) if kind_corpora else []

    synthesizer = TextSynthesizer(tokenizer.pieces, foreign_languages, seed=int(rng.integers(2**62)))
    variant_count = round(VARIANT_FRACTION * normal_count)
    normal_texts = [
        *synthesizer.generate_normal_variants(normal_rows[:variant_count]),
        *map(" ".join, normal_rows[variant_count:]),
    ]
    foreign_count = round(FOREIGN_TEXT_RATIO * normal_count)
    anomalous_texts = [
        *synthesizer.generate_anomaly_variants(anomaly_rows, list(chain.from_iterable(normal_rows))),
        *synthesizer.generate_foreign_texts(normal_rows[-foreign_count:] + anomaly_rows),
        *synthesizer.generate_random_strings(round(RANDOM_STRING_RATIO * normal_count)),
    ]
    labels = np.repeat([NORMAL_LABEL, ANOMALOUS_LABEL], [len(normal_texts), len(anomalous_texts)])
    return Corpus(tokenizer.encode(normal_texts + anomalous_texts), labels)


def _sample_token_rows(
    corpora: Sequence[Corpus], row_count: int, tokenizer: Tokenizer, rng: np.random.Generator
) -> list[Tokens]:
    """Sample `row_count` rows with replacement and in random order, and decode their pieces to tokens.

    A corpus's share is proportional to the square root of its size, so that a small one has influence.
    """
    piece_table = np.array(tokenizer.pieces, object)
    piece_table[: len(SPECIAL_PIECES)] = UNKNOWN_TOKEN
    weights = np.sqrt([len(corpus) for corpus in corpora])
    sample_sizes = rng.multinomial(row_count, weights / weights.sum())
    token_rows = []
    for corpus, sample_size in zip(corpora, sample_sizes, strict=True):
        sample = corpus.sequences[rng.choice(len(corpus), sample_size)].to_contiguous()
        pieces = piece_table[sample.values].tolist()
        for start, length in zip(sample.starts.tolist(), sample.lengths.tolist(), strict=True):
            token_rows.append(" ".join(pieces[start : start + length]).replace(" ##", "").split())
    return [token_rows[index] for index in rng.permutation(row_count).tolist()]
