"""Rankers to compare the matcher with. Each returns the indices of every text's `RANK_CUTOFF` best claims."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from lexgan.array_types import Float32Array
from lexgan.matching.entries import Entry
from lexgan.matching.reranker import Reranker
from lexgan.text.normalization import normalize_texts

RANK_CUTOFF = 5
BM25_K1 = 1.2
BM25_B = 0.75


class Bm25Ranker:
    """Okapi BM25 on the normalised words of each claim and title, without English stop words."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._vectorizer = CountVectorizer(stop_words="english", dtype=np.float32)
        counts = self._vectorizer.fit_transform(
            _normalize_and_decode([entry.full_text for entry in entries])
        ).tocoo()
        lengths = np.bincount(counts.row, counts.data, len(entries))
        document_counts = np.bincount(counts.col)
        idf = np.log1p((len(entries) - document_counts + 0.5) / (document_counts + 0.5))
        saturation = BM25_K1 * (1 - BM25_B + BM25_B * lengths / lengths.mean())
        counts.data *= idf[counts.col] * (BM25_K1 + 1) / (counts.data + saturation[counts.row])
        self._weights = counts.T.tocsr()  # [word_count, entry_count]

    def rank(self, texts: Sequence[str]) -> list[list[int]]:
        queries = self._vectorizer.transform(_normalize_and_decode(texts)).sign()
        return _select_top_columns((queries @ self._weights).toarray())


class EmbeddingRanker:
    """Exhaustive cosine search. `entry_vectors` has shape `[entry_count, dimension]`."""

    def __init__(self, encoder: Reranker, entry_vectors: Float32Array) -> None:
        self._encoder = encoder
        self._entry_vectors = entry_vectors

    def rank(self, texts: Sequence[str]) -> list[list[int]]:
        return _select_top_columns(
            np.array(list(map(self._encoder.embed_text, texts))) @ self._entry_vectors.T
        )


def _normalize_and_decode(texts: Sequence[str]) -> list[str]:
    return normalize_texts(texts).decode().split("\n")[:-1]


def _select_top_columns(scores: Float32Array) -> list[list[int]]:
    top_columns = np.argpartition(-scores, RANK_CUTOFF)[:, :RANK_CUTOFF]
    return [
        columns[np.argsort(-row[columns])].tolist() for row, columns in zip(scores, top_columns, strict=True)
    ]
