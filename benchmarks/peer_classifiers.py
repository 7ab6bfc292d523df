"""Single-threaded baseline classifiers from other packages, configured as their documentation advises.

Each `fit_*` function trains on `texts` and binary `labels`, and returns a `ScoreFunction`.
"""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import fasttext
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from sklearn.linear_model import LogisticRegression
from tokenizers import Tokenizer

MINILM_ONNX_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MINILM_REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
MINILM_BATCH_SIZE = 16
MINILM_MAX_TOKENS = 128
MINILM_EMBEDDING_DIM = 384
MINILM_TRAINING_STRIDE = 8  # the head is fitted on one text in this many
MODEL2VEC_DIRECTORY = Path("runs/model2vec")

ScoreFunction = Callable[[Sequence[str]], np.ndarray]  # returns `[text_count]`, positive for a rumor
EmbedFunction = Callable[[Sequence[str]], np.ndarray]  # returns `[text_count, embedding_dim]`


def fit_minilm_classifier(texts: Sequence[str], labels: Sequence[int]) -> ScoreFunction:
    """Fit a linear head on the int8 encoder. A fine-tuned encoder would have the same inference cost."""
    return _fit_linear_head(
        _load_minilm_encoder(), texts[::MINILM_TRAINING_STRIDE], labels[::MINILM_TRAINING_STRIDE]
    )


def fit_fasttext_classifier(texts: Sequence[str], labels: Sequence[int]) -> ScoreFunction:
    """Train fastText with the final hyperparameters of its tutorial. Its scores are 1 or -1."""
    with NamedTemporaryFile("w") as training_file:
        examples = zip(_preprocess_fasttext_input(texts), labels, strict=True)
        training_file.writelines(f"__label__{label} {text}\n" for text, label in examples)
        training_file.flush()
        model = fasttext.train_supervised(
            training_file.name, lr=0.5, epoch=25, wordNgrams=2, bucket=200_000, dim=50, thread=1, verbose=0
        )

    def predict_signed_labels(batch: Sequence[str]) -> np.ndarray:
        predictions, _ = model.predict(_preprocess_fasttext_input(batch))
        return np.array([1 if top_labels == ["__label__1"] else -1 for top_labels in predictions])

    return predict_signed_labels


def fit_model2vec_classifier(texts: Sequence[str], labels: Sequence[int]) -> ScoreFunction:
    """Fit a linear head on static embeddings distilled from MiniLM."""
    encoder = _load_model2vec_encoder()
    return _fit_linear_head(lambda batch: encoder.encode(batch, use_multiprocessing=False), texts, labels)


def fit_tfidf_scorer(texts: Sequence[str], labels: Sequence[int]) -> ScoreFunction:
    from benchmarks.papers.baselines import fit_tfidf_classifier

    score_texts: ScoreFunction = fit_tfidf_classifier(texts, labels).decision_function
    return score_texts


def _load_minilm_encoder() -> EmbedFunction:
    """Return a function that embeds texts in batches of similar length."""
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = 1
    model_path = hf_hub_download(MINILM_ONNX_REPOSITORY, "onnx/model_quantized.onnx")
    session = onnxruntime.InferenceSession(model_path, session_options)
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM_ONNX_REPOSITORY, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MINILM_MAX_TOKENS)

    def embed_texts(texts: Sequence[str]) -> np.ndarray:
        token_rows = [encoding.ids for encoding in tokenizer.encode_batch_fast(list(texts))]
        indices_by_length = np.argsort(list(map(len, token_rows)))
        batch_boundaries = range(MINILM_BATCH_SIZE, len(texts), MINILM_BATCH_SIZE)
        embeddings = np.empty((len(texts), MINILM_EMBEDDING_DIM), np.float32)
        for batch_indices in np.split(indices_by_length, batch_boundaries):
            batch_rows = [token_rows[index] for index in batch_indices]
            embeddings[batch_indices] = _embed_minilm_batch(session, batch_rows)
        return embeddings

    return embed_texts


def _embed_minilm_batch(session: Any, token_rows: list[list[int]]) -> np.ndarray:
    """Return mean-pooled hidden states, `[row_count, embedding_dim]`. The last row must be the longest."""
    max_length = len(token_rows[-1])
    token_ids = np.array([row + [0] * (max_length - len(row)) for row in token_rows])
    attention_mask = (token_ids > 0).astype(np.int64)
    inputs = {
        "input_ids": token_ids,
        "attention_mask": attention_mask,
        "token_type_ids": np.zeros_like(token_ids),
    }
    [hidden_states] = session.run(None, inputs)
    masked_states = hidden_states * attention_mask[..., None].astype(np.float32)
    embeddings: np.ndarray = masked_states.sum(1) / attention_mask.sum(1, keepdims=True)
    return embeddings


def _preprocess_fasttext_input(texts: Sequence[str]) -> list[str]:
    return [text.lower().replace("\n", " ") for text in texts]


@cache
def _load_model2vec_encoder() -> Any:
    """Load the model in `MODEL2VEC_DIRECTORY`, distilling it first if it is missing."""
    from model2vec import StaticModel

    if not MODEL2VEC_DIRECTORY.exists():
        from model2vec.distill import distill

        distill(MINILM_REPOSITORY).save_pretrained(MODEL2VEC_DIRECTORY)
    return StaticModel.from_pretrained(MODEL2VEC_DIRECTORY)


def _fit_linear_head(
    embed_texts: EmbedFunction, texts: Sequence[str], labels: Sequence[int]
) -> ScoreFunction:
    head = LogisticRegression(class_weight="balanced", max_iter=1000).fit(embed_texts(texts), labels)
    weights = head.coef_[0].astype(np.float32)
    bias = head.intercept_[0]
    return lambda batch: embed_texts(batch) @ weights + bias


PEER_TRAINERS = {
    "MiniLM, int8": fit_minilm_classifier,
    "TF-IDF": fit_tfidf_scorer,
    "fastText": fit_fasttext_classifier,
    "model2vec": fit_model2vec_classifier,
}
