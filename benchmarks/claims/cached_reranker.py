"""A reranker that stores its embeddings on disk. Never time it."""

from hashlib import blake2b
from pathlib import Path

import safetensors.numpy

from lexgan.array_types import Float32Array
from lexgan.matching.reranker import Reranker

RERANKER_MODEL = "Xenova/all-MiniLM-L6-v2"
CACHE_PATH = Path("runs/claims/minilm.safetensors")


class CachedReranker(Reranker):
    def __init__(self) -> None:
        self._vectors_by_key = safetensors.numpy.load(CACHE_PATH.read_bytes()) if CACHE_PATH.exists() else {}
        super().__init__(RERANKER_MODEL)

    def embed_text(self, text: str) -> Float32Array:
        key = blake2b(text.encode(errors="replace"), digest_size=12).hexdigest()
        if key not in self._vectors_by_key:
            self._vectors_by_key[key] = super().embed_text(text)
        return self._vectors_by_key[key]

    def save(self) -> None:
        CACHE_PATH.parent.mkdir(parents=True, exist_ok=True)
        CACHE_PATH.write_bytes(safetensors.numpy.save(self._vectors_by_key))
