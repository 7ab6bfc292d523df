"""Locates the words of a post that explain a match."""

from itertools import compress

import regex

from lexgan.matching.entries import MAX_TEXT_TERMS, MAX_TITLE_TERMS, Entry
from lexgan.matching.lexicon import MIN_SYNONYM_COSINE, load_lexicon
from lexgan.text.normalization_rules import WORD_PATTERN


def find_matching_words(post_text: str, entry: Entry) -> list[regex.Match[str]]:
    """Return the post's content words that occur in `entry`, in any inflection or as a synonym."""
    lexicon = load_lexicon()
    words = list(WORD_PATTERN.finditer(post_text))
    rows = lexicon.encode([*(word[0] for word in words), entry.full_text])
    entry_terms = rows.values[rows.starts[-1] :][: MAX_TEXT_TERMS + MAX_TITLE_TERMS]
    is_match = (lexicon.compute_similarities(rows.values, entry_terms) >= MIN_SYNONYM_COSINE).any(1)
    return list(compress(words, rows.count_per_row(is_match).tolist()))
