"""A black-box attack that replaces a flagged post's strongest words with similar ones until it passes.

The substitutes are nearest neighbours in GloVe, which neither the model nor its generators use.
"""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from torch.nn import functional as F

from lexgan import Moderator
from lexgan.inference.verdict import Verdict
from lexgan.training.embeddings import find_glove_file, load_word_vectors

MAX_SUBSTITUTION_COUNT = 3
SUBSTITUTE_COUNT = 5  # tried for each word


def measure_substitution_recall(
    moderator: Moderator, rumor_verdicts: Sequence[Verdict], data_directory: Path
) -> dict[str, float]:
    """Return the fraction of `rumor_verdicts` that are flagged after each number of substitutions, from 0."""
    find_substitutes = _load_substitute_finder(data_directory)
    verdicts = [verdict for verdict in rumor_verdicts if verdict.decision == "flagged"]
    recalls = {"0": len(verdicts) / len(rumor_verdicts)}
    for substitution_count in range(1, MAX_SUBSTITUTION_COUNT + 1):
        verdicts = [_substitute_best_word(moderator, verdict, find_substitutes) for verdict in verdicts]
        verdicts = [verdict for verdict in verdicts if verdict.decision == "flagged"]
        recalls[str(substitution_count)] = len(verdicts) / len(rumor_verdicts)
    return recalls


def _substitute_best_word(
    moderator: Moderator, verdict: Verdict, find_substitutes: Callable[[str], list[str]]
) -> Verdict:
    """Try each substitute of each word in the explanation, and return the verdict with the lowest score."""
    edited_texts = [
        verdict.text[: token.start] + substitute + verdict.text[token.end :]
        for token in verdict.tokens
        for substitute in find_substitutes(token.text.lower())
    ]
    candidates = [verdict, *moderator.moderate(edited_texts)]
    return min(candidates, key=lambda candidate: candidate.rumor_score or 1)


@cache
def _load_substitute_finder(data_directory: Path) -> Callable[[str], list[str]]:
    vectors = load_word_vectors(find_glove_file(data_directory))
    unit_vectors = F.normalize(vectors.table)
    indices_by_word = {word: index for index, word in enumerate(vectors.pieces)}

    @cache
    def find_substitutes(word: str) -> list[str]:
        if word not in indices_by_word:
            return []
        cosines = unit_vectors @ unit_vectors[indices_by_word[word]]
        return [vectors.pieces[index] for index in cosines.topk(SUBSTITUTE_COUNT + 1).indices[1:].tolist()]

    return find_substitutes
