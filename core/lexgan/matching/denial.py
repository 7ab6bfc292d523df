"""Recognises a denial, by comparing the refutation cues and the negations of a post and an entry."""

from typing import NamedTuple

from lexgan.matching.denial_cues import (
    ACCUSATION_PATTERN,
    CONTRACTION_PATTERN,
    IMPLICIT_NEGATION_PATTERN,
    NEGATED_CUE_PATTERN,
    NEGATION_PATTERN,
    NON_DENYING_PATTERN,
    REFUTATION_PATTERN,
)
from lexgan.matching.entries import MAX_TEXT_TERMS
from lexgan.matching.lexicon import MIN_SYNONYM_COSINE, load_lexicon
from lexgan.matching.stems import normalize_for_matching

MAX_NEGATED_TERMS = 2  # A negation applies to this many of the next terms in its clause.


class _Stance(NamedTuple):
    """What a text denies. `negation_scopes` has the words that follow each negator in its clause."""

    words: str
    has_refutation: bool
    has_accusation: bool
    negation_scopes: list[str]


def is_denial(post_text: str, entry_text: str) -> bool:
    """Return whether a post that resembles an entry denies it. The entry's own cues do not count."""
    post, entry = _find_stance(post_text), _find_stance(entry_text)
    if post.has_refutation and not entry.has_refutation:
        return True
    if post.has_accusation and not (entry.has_accusation or entry.has_refutation):
        return True
    return _negates_entry(post, entry) or _omits_negation(post, entry)


def compute_stance_key(text: str) -> int:
    """Return a hash of the cues and negated terms of `text`. Texts with one key don't deny each other."""
    stance = _find_stance(text)
    negated_terms = _get_negated_terms(stance) if stance.negation_scopes else frozenset()
    return hash((stance.has_refutation, stance.has_accusation, len(stance.negation_scopes), negated_terms))


def _get_negated_terms(stance: _Stance) -> frozenset[int]:
    """Return the first term of each negated clause."""
    return frozenset(
        load_lexicon().encode(stance.negation_scopes).truncate(1).to_contiguous().values.tolist()
    )


def _find_stance(text: str) -> _Stance:
    words = normalize_for_matching([text]).decode(errors="replace").replace("\t", " ").removesuffix("\n")
    words = CONTRACTION_PATTERN.sub(r"\1\2 not", words)
    words = NEGATED_CUE_PATTERN.sub(",", words)
    negations = NEGATION_PATTERN.finditer(NON_DENYING_PATTERN.sub(",", words))
    return _Stance(
        words,
        has_refutation=bool(REFUTATION_PATTERN.search(words)),
        has_accusation=bool(ACCUSATION_PATTERN.search(words)),
        negation_scopes=[negation["scope"] for negation in negations],
    )


def _negates_entry(post: _Stance, entry: _Stance) -> bool:
    """Return whether the post has an additional negation, of a term that the entry affirms."""
    if len(post.negation_scopes) <= len(entry.negation_scopes):
        return False
    # "Refused to go" affirms "refused" but not "go".
    implicit_negation = IMPLICIT_NEGATION_PATTERN.search(entry.words)
    affirmed_words = entry.words[: implicit_negation.end()] if implicit_negation else entry.words
    lexicon = load_lexicon()
    affirmed_terms = lexicon.encode([NEGATION_PATTERN.sub(",", affirmed_words)]).values[:MAX_TEXT_TERMS]
    negated_terms = lexicon.encode(post.negation_scopes).truncate(MAX_NEGATED_TERMS).to_contiguous().values
    return bool((lexicon.compute_similarities(negated_terms, affirmed_terms) >= MIN_SYNONYM_COSINE).any())


def _omits_negation(post: _Stance, entry: _Stance) -> bool:
    """Return whether the post affirms the first term of every clause that the entry negates."""
    is_negative = NEGATION_PATTERN.search(post.words) or IMPLICIT_NEGATION_PATTERN.search(post.words)
    if is_negative or not entry.negation_scopes:
        return False
    negated_terms = _get_negated_terms(entry)
    return bool(negated_terms) and negated_terms <= set(load_lexicon().encode([post.words]).values.tolist())
