"""Detection of the texts that a model's story memory holds, and that therefore can't evaluate the model."""

from collections.abc import Iterator, Sequence

import numpy as np

from lexgan.array_types import BoolArray
from lexgan.model.artifact import Model
from lexgan.text.ragged_array import RaggedArray


class MemorizedTexts:
    """The labelled training posts of some models, including those that were trained outside retraining.

    A text matches a memory entry with the same set of content words, so reposts match too.
    """

    def __init__(self, *models: Model) -> None:
        self._tokenizers_and_entries = []
        for model in models:
            if model.memory:
                content_words = model.memory.entries.filter_values(model.tokenizer.content_word_mask)
                self._tokenizers_and_entries.append((model.tokenizer, set(_encode_word_sets(content_words))))

    def match_texts(self, texts: Sequence[str]) -> BoolArray:
        """Return whether any of the models holds each of `texts`."""
        is_memorized = np.zeros(len(texts), np.bool_)
        for tokenizer, entries in self._tokenizers_and_entries:
            word_sets = _encode_word_sets(tokenizer.hash_content_words(tokenizer.encode(texts)))
            is_memorized |= np.array([word_set in entries for word_set in word_sets], np.bool_)
        return is_memorized


def _encode_word_sets(word_hashes: RaggedArray) -> Iterator[bytes]:
    for start, length in zip(word_hashes.starts.tolist(), word_hashes.lengths.tolist(), strict=True):
        yield np.unique(word_hashes.values[start : start + length]).tobytes()
