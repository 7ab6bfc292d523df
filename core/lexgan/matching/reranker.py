"""An optional sentence encoder on ONNX Runtime, which rescores the best candidates."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from pathlib import Path

import numpy as np
import onnxruntime

from lexgan.array_types import Float32Array, Float64Array
from lexgan.errors import ModelError

TOKENIZER_FILE = "tokenizer.json"
ONNX_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
MAX_TOKENS = 128
MAX_CHARACTERS = 2000  # Bounds the tokenizer's work on a long text.
MAX_CACHED_ENTRIES = 20_000
# Their mean cosine is an encoder's baseline. It is near 0 for MiniLM and near 0.75 for E5.
UNRELATED_SENTENCES = (
    "The senator voted against the farm bill last spring.",
    "Had pancakes with my sister this morning",
    "A photograph shows a shark swimming on a flooded highway.",
    "Our team lost in overtime again",
    "Drinking cold water after meals causes cancer.",
    "The new phone ships without a charger.",
)


class Reranker:
    """A mean-pooled sentence encoder. It is thread safe, and a call uses one core.

    Args:
        reranker_model: A directory or a Hugging Face hub repository, with `TOKENIZER_FILE` and one of
            `ONNX_FILES`. The first that exists is used.

    Raises:
        ModelError: The encoder cannot be found, loaded or run.
    """

    def __init__(self, reranker_model: str | Path) -> None:
        try:
            from tokenizers import Tokenizer  # an optional dependency

            tokenizer_path = _find_file(reranker_model, [TOKENIZER_FILE])
            self._tokenizer = Tokenizer.from_file(str(tokenizer_path))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(MAX_TOKENS)
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            onnx_path = _find_file(reranker_model, ONNX_FILES)
            self._session = onnxruntime.InferenceSession(onnx_path, options, ["CPUExecutionProvider"])
            self._input_names = [graph_input.name for graph_input in self._session.get_inputs()]
            vector_pairs = combinations(map(self.embed_text, UNRELATED_SENTENCES), 2)
            self._baseline_cosine = float(np.mean([left @ right for left, right in vector_pairs]))
        except ModuleNotFoundError as error:
            raise ModelError(
                f"`reranker_model` needs {error.name}: install lexgan's `reranker` extra"
            ) from error
        except Exception as error:  # These libraries' exceptions have no common base class.
            raise ModelError(f"`reranker_model` {reranker_model} can't be loaded: {error}") from error
        self._embed_entry_text = lru_cache(MAX_CACHED_ENTRIES)(self.embed_text)

    def embed_text(self, text: str) -> Float32Array:
        """Return the unit vector of `text`.

        Texts are never batched, because an int8 graph quantises its activations by the batch's range.
        """
        valid_text = text[:MAX_CHARACTERS].encode(errors="replace").decode()  # without lone surrogates
        token_ids = np.array([self._tokenizer.encode(valid_text).ids], np.int64)
        inputs = {
            "input_ids": token_ids,
            "attention_mask": np.ones_like(token_ids),
            "token_type_ids": np.zeros_like(token_ids),
        }
        token_vectors = self._session.run(None, {name: inputs[name] for name in self._input_names})[0]
        vector = np.atleast_2d(token_vectors[0]).mean(0)
        return np.asarray(vector / np.linalg.norm(vector))

    def compute_similarities(self, text: str, entry_texts: Sequence[str]) -> Float64Array:
        """Return the cosine of `text` with each entry, rescaled so that unrelated texts score about 0."""
        vector = self.embed_text(text)
        cosines = [vector @ self._embed_entry_text(entry_text) for entry_text in entry_texts]
        return (np.array(cosines, np.float64) - self._baseline_cosine) / (1 - self._baseline_cosine)


def _find_file(reranker_model: str | Path, file_names: Sequence[str]) -> Path:
    """Return the local path of the first of `file_names` that the directory or the repository has."""
    directory = Path(reranker_model).expanduser()
    for file_name in file_names:
        path = directory / file_name if directory.is_dir() else _download_file(str(reranker_model), file_name)
        if path and path.is_file():
            return path
    raise FileNotFoundError(f"no directory or reachable hub repository has {' or '.join(file_names)}")


def _download_file(repository_id: str, file_name: str) -> Path | None:
    from huggingface_hub import hf_hub_download  # an optional dependency
    from huggingface_hub.errors import EntryNotFoundError, HFValidationError

    try:
        return Path(hf_hub_download(repository_id, file_name))
    except EntryNotFoundError, HFValidationError:
        return None
