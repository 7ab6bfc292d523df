"""The cost of scoring a text, which limits and batches count instead of input bytes."""

from unicodedata import normalize

MAX_COST_PER_CHARACTER = 18  # The length of the longest decomposition, that of U+FDFA.

# Decomposition sorts a run of combining marks in quadratic time, so it is applied to slices of this length.
_SLICE_LENGTH = 64


def estimate_scoring_cost(text: str) -> int:
    """Return an upper bound on the total characters of `text`'s normalised tokens, at least `len(text)`.

    The time is constant for ASCII and otherwise linear.
    """
    if text.isascii():
        return len(text)
    starts = range(0, len(text), _SLICE_LENGTH)
    return sum([len(normalize("NFKD", text[start : start + _SLICE_LENGTH])) for start in starts])
