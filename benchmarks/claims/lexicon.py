"""Builds the matcher's lexicon from a static embedding model and unlabelled text."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import safetensors.numpy
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from lexgan.array_types import Float32Array, Float64Array, Int64Array
from lexgan.matching.lexicon import VECTOR_SCALE, Lexicon
from lexgan.matching.stems import hash_stems, normalize_for_matching

VECTORS_MODEL = "minishlab/potion-base-8M"
DIMENSION = 128
MIN_WORD_COUNT = 2  # A word outside the model's vocabulary needs this many occurrences in the corpora.
MAX_IDF = 10.0
UNKNOWN_NAME_PROBABILITY = 0.6
UNKNOWN_VECTOR_WEIGHT = 1.3
STOP_WORDS = """
    a about after all also am an and any are aren as at be because been before being but by can could couldn d
    did didn do does doesn doing don for from had hadn has hasn have haven having he her here hers him his how
    http i if in into is isn it its just ll m me my no nor not of off on or our out over re rt s she should
    shouldn so some such t than that the their them then there these they this those to too up ve very via was
    wasn we were weren what when where which while who whom why will with would wouldn you your user amp
"""


def build_lexicon(corpora: Sequence[Sequence[str]]) -> Lexicon:
    """Return a lexicon whose document frequencies are the mean over `corpora`."""
    tokenizer = Tokenizer.from_file(hf_hub_download(VECTORS_MODEL, "tokenizer.json"))
    piece_vectors = safetensors.numpy.load_file(hf_hub_download(VECTORS_MODEL, "model.safetensors"))
    texts = [text for corpus in corpora for text in corpus]
    word_counts = Counter(normalize_for_matching(texts).decode().split())
    frequent_words = [word for word, count in word_counts.items() if count >= MIN_WORD_COUNT]
    candidate_words = {*tokenizer.get_vocab(), *frequent_words, *STOP_WORDS.split()}
    words = sorted(word for word in candidate_words if word.isascii() and word.isalnum())
    stem_hashes, word_rows = np.unique(hash_stems(words).values, return_inverse=True)

    # A stem's vector is the mean over its words, weighted by their counts.
    encodings = tokenizer.encode_batch(words, add_special_tokens=False)
    word_vectors = np.array([piece_vectors["embeddings"][encoding.ids].sum(0) for encoding in encodings])
    word_weights = np.array([word_counts[word] + 1 for word in words])
    vectors = np.zeros((len(stem_hashes) + 1, word_vectors.shape[1]))
    np.add.at(vectors, word_rows, word_vectors * word_weights[:, None])
    vectors[:-1] /= np.bincount(word_rows, word_weights)[:, None]
    vectors = _reduce_dimension(vectors)
    norms = np.linalg.norm(vectors, axis=1)

    frequencies = np.mean([_count_documents(corpus, stem_hashes) / len(corpus) for corpus in corpora], axis=0)
    idf = -np.log(frequencies + np.exp(-MAX_IDF))
    idf[np.searchsorted(stem_hashes, hash_stems([STOP_WORDS]).values)] = 0
    return Lexicon(
        stem_hashes=np.r_[stem_hashes, np.iinfo(np.int64).max],
        vectors=np.round(vectors / np.maximum(norms, 1e-9)[:, None] * VECTOR_SCALE).astype(np.int8),
        vector_weights=np.r_[norms[:-1] / norms.mean(), UNKNOWN_VECTOR_WEIGHT].astype(np.float32),
        idf=np.r_[idf, MAX_IDF].astype(np.float32),
        name_probabilities=_estimate_name_probabilities(texts, stem_hashes),
    )


def _reduce_dimension(vectors: Float64Array) -> Float64Array:
    """Project `vectors` onto the `DIMENSION` directions that best preserve their cosines."""
    unit_vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return np.asarray(vectors @ np.linalg.eigh(unit_vectors.T @ unit_vectors).eigenvectors[:, -DIMENSION:])


def _count_documents(texts: Sequence[str], stem_hashes: Int64Array) -> Int64Array:
    """Return the number of `texts` that contain each of `stem_hashes`."""
    stems = hash_stems(texts)
    is_known = np.isin(stems.values, stem_hashes)
    rows = np.searchsorted(stem_hashes, stems.values[is_known])
    pair_codes = np.unique(stems.get_row_indices()[is_known] * len(stem_hashes) + rows)
    return np.bincount(pair_codes % len(stem_hashes), minlength=len(stem_hashes))


def _estimate_name_probabilities(texts: Sequence[str], stem_hashes: Int64Array) -> Float32Array:
    """Return the smoothed fraction of each stem's occurrences inside sentences that are capitalised."""
    words = []
    for text in texts:
        text_words = text.split()
        if sum(word.islower() for word in text_words) > len(text_words) / 2:  # not in title case
            words += re.findall(r"(?<=[A-Za-z,] )[A-Za-z][a-z]+\b", text)
    capitalized_counts = _count_documents([word for word in words if word[0].isupper()], stem_hashes)
    probabilities = (capitalized_counts + UNKNOWN_NAME_PROBABILITY) / (
        _count_documents(words, stem_hashes) + 1
    )
    return np.append(probabilities, UNKNOWN_NAME_PROBABILITY).astype(np.float32)
