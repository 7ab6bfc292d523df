"""Entries: the encoded texts of claims and reviewed posts."""

from collections.abc import Sequence
from itertools import batched

import numpy as np
from msgspec import Struct

from lexgan.matching.lexicon import deduplicate_terms, load_lexicon
from lexgan.text.normalization import normalize_texts
from lexgan.text.ragged_array import RaggedArray
from lexgan.text.story_key import compute_story_keys, extract_story_words, find_story_attachments

MAX_TEXT_TERMS = 64  # Later terms of an entry are not indexed.
MAX_TITLE_TERMS = 24
MIN_ENTRY_TERMS = 3
ENCODING_BATCH_SIZE = 8192

type EntryText = tuple[str, str | None]  # A claim or a reviewed post, and the fact-check's title.


class Entry(Struct, frozen=True, gc=False):
    """An encoded text.

    Attributes:
        serialized_terms: The distinct terms of `text`, and then those of `title`. It is empty if the entry
            matches only its reposts: it has too few terms, or its meaning depends on a link or an emoji.
        text_term_count: The number of those terms that come from `text`.
    """

    text: str
    title: str | None
    story_key: str
    serialized_terms: bytes
    text_term_count: int

    @property
    def full_text(self) -> str:
        return f"{self.text} {self.title}" if self.title else self.text


class EntryEncoder:
    """Encodes lists of texts, reusing the entries of the previous list. It is not thread safe."""

    def __init__(self) -> None:
        self._entries_by_text: dict[EntryText, Entry] = {}

    def encode(self, texts: Sequence[EntryText]) -> list[Entry]:
        cached_entries = list(map(self._entries_by_text.get, texts))
        new_texts = [text for text, entry in zip(texts, cached_entries, strict=True) if entry is None]
        batches = batched(new_texts, ENCODING_BATCH_SIZE, strict=False)
        new_entries = (entry for batch in batches for entry in _encode_batch(batch))
        entries = [entry or next(new_entries) for entry in cached_entries]
        self._entries_by_text = dict(zip(texts, entries, strict=True))
        return entries


class EntryGroup:
    """An immutable list of entries of one kind, with their terms as arrays.

    The first `non_rumor_count` entries are true claims or dismissed posts. `index_by_story` has the last
    entry with each story key.
    """

    def __init__(self, entries: Sequence[Entry], non_rumor_count: int = 0) -> None:
        self.entries = entries
        self.is_rumor = np.arange(len(entries)) >= non_rumor_count
        self.terms = RaggedArray.from_bytes([entry.serialized_terms for entry in entries])
        self.text_term_counts = np.array([entry.text_term_count for entry in entries], np.int64)
        self.index_by_story = {entry.story_key: index for index, entry in enumerate(entries)}


def _encode_batch(entry_texts: Sequence[EntryText]) -> list[Entry]:
    lexicon = load_lexicon()
    texts = [text for text, _ in entry_texts]
    titles = [title for _, title in entry_texts]
    text_terms = deduplicate_terms(lexicon.encode(texts).truncate(MAX_TEXT_TERMS))
    title_terms = lexicon.encode([title or "" for title in titles]).truncate(MAX_TITLE_TERMS)
    joined_rows = list(map(bytes.__add__, text_terms.to_bytes(), title_terms.to_bytes(), strict=True))
    terms = deduplicate_terms(RaggedArray.from_bytes(joined_rows))

    normalized_batch = normalize_texts(texts)
    attachments = map(find_story_attachments, texts, extract_story_words(normalized_batch), strict=True)
    is_indexed = (terms.lengths >= MIN_ENTRY_TERMS) & [not attachment for attachment in attachments]
    return list(
        map(
            Entry,
            texts,
            titles,
            compute_story_keys(texts, normalized_batch),
            terms.truncate(terms.lengths * is_indexed).to_bytes(),
            (text_terms.lengths * is_indexed).tolist(),
            strict=True,
        )
    )
