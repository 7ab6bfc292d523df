"""The command that prints the tables of docs/results.md."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from benchmarks.harness.experiments import ExperimentRunner
from benchmarks.papers import genes, mutations, newsgroups, rumors

TABLE_GENERATORS = {
    "rumors": rumors.generate_tables,
    "genes": genes.generate_tables,
    "mutations": mutations.generate_tables,
    "newsgroups": newsgroups.generate_tables,
}


def main(
    tables: Literal["rumors", "genes", "mutations", "newsgroups"],
    data: Annotated[Path, typer.Argument(exists=True, help="The directory of the datasets in docs/data.md.")],
    cache: Annotated[
        Path, typer.Option(help="The directory of cached metrics. Delete it to train again.")
    ] = Path("runs/papers"),
    processes: int = os.cpu_count() or 1,
) -> None:
    """Print a paper's tables as Markdown, running every experiment that is not cached."""
    runner = ExperimentRunner(data_directory=data, cache_directory=cache, process_count=processes)
    for table in TABLE_GENERATORS[tables](runner):
        print(table)


if __name__ == "__main__":
    typer.run(main)
