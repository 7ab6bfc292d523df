"""Validation and normalisation of gene sequences."""

from collections.abc import Sequence
from statistics import mode

from lexgan.errors import LexganError
from lexgan.text.tokenizer import split_text

NUCLEOTIDES = frozenset("ACGTURYSWKMBDHVN")  # The IUPAC codes, including those for ambiguous bases.
MAX_QUOTED_LETTERS = 20  # An error message quotes this much of a sequence.


def get_most_common_length(sequences: Sequence[str]) -> int:
    """Return the mode of the letter counts of `sequences`, ignoring whitespace."""
    return mode(len(split_text(sequence, "letter")) for sequence in sequences)


def normalize_gene_sequence(sequence: str, expected_length: int) -> str:
    """Return `sequence` as upper-case DNA without whitespace.

    Raises:
        LexganError: A letter is not in `NUCLEOTIDES`, or the letter count is not `expected_length`.
    """
    letters = "".join(split_text(sequence, "letter")).replace("U", "T")
    prefix = letters[:MAX_QUOTED_LETTERS]
    if invalid_letters := set(letters) - NUCLEOTIDES:
        raise LexganError(
            f"the sequence {prefix!r}… contains {min(invalid_letters)!r}, which is not a nucleotide code"
        )
    if len(letters) != expected_length:
        raise LexganError(f"the sequence {prefix!r}… has {len(letters)} letters, expected {expected_length}")
    return letters
