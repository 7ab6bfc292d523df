"""Commands that score input offline, without Kafka, Redis or Ray."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from lexgan_workers.cli.options import ModelOption


def scan(
    input_paths: Annotated[
        list[str],
        Argument(metavar="FILE", help="JSON Lines, JSON, CSV, TSV, Parquet or text; - is standard input."),
    ],
    include_passed: Annotated[bool, Option("--all", help="Include passed posts.")] = False,
    model_directory: ModelOption = None,
    claims_paths: Annotated[
        list[str] | None, Option("--claims", metavar="FILE", help="Fact-checked claims to match. Repeatable.")
    ] = None,
) -> None:
    """Score the posts in files and print the verdicts.

    The output is highlighted text on a terminal, and JSON Lines otherwise. Files may be compressed.
    """
    from lexgan_workers.commands.scan import scan_files
    from lexgan_workers.settings import load_settings

    raise Exit(scan_files(load_settings(), input_paths, include_passed, model_directory, claims_paths or []))


def genes(
    sequences: Annotated[list[str], Argument(metavar="SEQUENCE", help="Nucleotide letters.")],
    model_directory: Annotated[
        Path, Option("--model", metavar="DIRECTORY", help="Model trained on sequences of this length.")
    ],
) -> None:
    """Classify gene sequences and mark probable mutations."""
    from lexgan_workers.commands.genes import print_gene_verdicts

    print_gene_verdicts(sequences, model_directory)
