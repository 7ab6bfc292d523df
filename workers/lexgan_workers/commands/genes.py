"""`lexgan genes`: prints the class and the probably mutated positions of gene sequences."""

from pathlib import Path

import msgspec
from rich.console import Console
from rich.text import Text

from lexgan.inference.gene_classifier import GeneVerdict, classify_sequences
from lexgan.model.artifact import Model
from lexgan_workers.console_output import EVIDENCE_STYLE, sanitize_terminal_text


def print_gene_verdicts(sequences: list[str], model_directory: Path) -> None:
    """Print one line per sequence: highlighted text on a terminal, and JSON otherwise."""
    console = Console(highlight=False)
    for verdict in classify_sequences(Model.load(model_directory), sequences):
        if console.is_terminal:
            console.print(_format_gene_verdict(verdict), soft_wrap=True)
        else:
            print(msgspec.json.encode(verdict).decode())


def _format_gene_verdict(verdict: GeneVerdict) -> Text:
    sequence = Text(verdict.sequence)
    for position in verdict.mutated:
        sequence.stylize(EVIDENCE_STYLE, position, position + 1)
    label = sanitize_terminal_text(verdict.label)
    return sequence + f"  class {label} {verdict.probability:.2f}, mutated {verdict.mutation_score:.2f}"
