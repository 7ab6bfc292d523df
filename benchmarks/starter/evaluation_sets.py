"""A model's metrics on the sets that never train it: Snopes-checked tweets, health tweets and headlines."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.harness.experiments import MetricTable
from benchmarks.starter.holdout_split import is_in_holdout_half
from lexgan import Moderator
from lexgan.datasets import Example, read_examples
from lexgan.evaluation.metrics import compute_auroc
from lexgan.inference.verdict import Verdict
from lexgan.inference.word_selection import MIN_SUSPICION

SNOPES_CORPUS = "snopes_posts"


def read_evaluation_sets(data_directory: Path, holdout: bool = True) -> dict[str, list[Example]]:
    """Return the holdout half of each set by name or, without `holdout`, the half for model selection."""
    sets = defaultdict(list, {SNOPES_CORPUS: read_examples(data_directory / "snopes_posts.jsonl.gz")})
    for example in read_examples(data_directory / "evaluation_posts.jsonl.gz"):
        sets[str(example.corpus)].append(example)
    return {
        name: [example for example in examples if is_in_holdout_half(example.text) == holdout]
        for name, examples in sets.items()
    }


def measure_evaluation_sets(moderator: Moderator, sets: dict[str, list[Example]]) -> MetricTable:
    """Return a row for each of `sets`. Only a set with both labels has the columns that need them."""
    table = {}
    for name, examples in sets.items():
        verdicts = moderator.moderate([example.text for example in examples])
        is_flagged = np.array([verdict.decision == "flagged" for verdict in verdicts])
        is_rumor = np.array([example.label == "rumor" for example in examples])
        table[name] = {
            "posts": len(examples),
            "flagged": is_flagged.mean(),
            "diverted": compute_decision_rate(verdicts, "anomalous"),
            "marked": compute_marked_rate(verdicts),
        }
        if is_rumor.any():
            table[name] |= {
                "auroc": compute_auroc(is_rumor, [verdict.rumor_score or 0 for verdict in verdicts]),
                "rumors flagged": is_flagged[is_rumor].mean(),
                "non-rumors flagged": is_flagged[~is_rumor].mean(),
            }
    return table


def compute_decision_rate(verdicts: Sequence[Verdict], decision: str) -> float:
    return sum(verdict.decision == decision for verdict in verdicts) / len(verdicts)


def compute_marked_rate(verdicts: Sequence[Verdict]) -> float:
    """Return the fraction of the flagged `verdicts` that have a word marked as planted."""
    is_marked = [
        any(token.suspicion > MIN_SUSPICION for token in verdict.tokens)
        for verdict in verdicts
        if verdict.decision == "flagged"
    ]
    return sum(is_marked) / max(len(is_marked), 1)
