"""Substring search that ignores case, accents, and the parts of a link that vary when it is shared."""

import re
import unicodedata
from typing import NamedTuple

import regex

MAX_SEARCH_TERMS = 16
MIN_ID_LENGTH = 5

_MARK_PATTERN = regex.compile(r"[\p{Diacritic}&&\p{Mark}]|\p{Format}", regex.VERSION1)
# The letters and punctuation that Unicode doesn't decompose.
_ASCII_EQUIVALENTS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'", "‘": "'", "“": '"', "”": '"'}
)
_LINK_PATTERN = re.compile(r"https?://(?:www\.)?(?P<link>(?P<path>[^?#]+?)/?(?:\?[^#]*)?)(?:#.*)?")


class SearchCondition(NamedTuple):
    """A SQL condition on the column `search_text`, and its named parameters."""

    sql: str
    parameters: dict[str, str]


def build_search_text(*values: str | None) -> str:
    """Return the `search_text` of a row with `values`. A space precedes and follows each value."""
    return _fold_text(f" {' '.join(filter(None, values))} ")


def parse_search_terms(query: str) -> list[list[str]]:
    """Return, for each of the first terms of `query`, the substrings of which a match contains one."""
    return list(map(_expand_term, _fold_text(query).split()[:MAX_SEARCH_TERMS]))


def build_search_condition(query: str) -> SearchCondition:
    """Return a condition that holds if `search_text` matches each term of `query`."""
    parameters: dict[str, str] = {}
    clauses = ["TRUE"]
    for substrings in parse_search_terms(query):
        alternatives = []
        for substring in substrings:
            name = f"term_{len(parameters)}"
            parameters[name] = substring
            alternatives.append(f"instr(search_text, :{name})")
        clauses.append(f"({' OR '.join(alternatives)})")
    return SearchCondition(" AND ".join(clauses), parameters)


def _fold_text(text: str) -> str:
    if text.isascii():
        return text.lower()
    decomposed_text = unicodedata.normalize("NFKD", text).casefold()
    return _MARK_PATTERN.sub("", decomposed_text).translate(_ASCII_EQUIVALENTS)


def _expand_term(term: str) -> list[str]:
    """Return the substrings for `term`: a link's id if it ends in one, else it with and without its query."""
    if not (link_match := _LINK_PATTERN.fullmatch(term)):
        return [term.lstrip("@") or term]
    path = link_match["path"]
    last_segment = path.rpartition("/")[2]
    if len(last_segment) >= MIN_ID_LENGTH and last_segment.isalnum() and not last_segment.isalpha():
        return [last_segment]
    link = link_match["link"].rstrip("/")
    return [link] if link == path else [link, f"{path} "]
