"""Prints the tables on claim matching, from the `dev` posts and the held-out negatives.

OPENBLAS_NUM_THREADS=1 python -m benchmarks.claims DATA
"""

from collections.abc import Sequence
from pathlib import Path

import typer

from benchmarks.claims.accuracy import build_ranking_table, measure_citations, measure_scope
from benchmarks.claims.cached_reranker import RERANKER_MODEL
from benchmarks.claims.data import (
    build_large_collection,
    build_long_posts,
    read_negatives,
    read_snopes_claims,
    read_snopes_posts,
)
from benchmarks.claims.footprint import measure_footprint
from benchmarks.harness.experiments import format_markdown_table
from benchmarks.harness.input_data import read_ordinary_feed
from benchmarks.harness.timing import measure_microseconds_per_post
from lexgan import Claim, Moderator
from lexgan.matching.reranker import Reranker

SPEED_POST_COUNT = 20_000
SPEED_BATCH_SIZE = 500


def build_speed_table(moderators: dict[str, Moderator], feeds: dict[str, list[str]]) -> str:
    """Time the moderators interleaved. The first one is the reference."""
    rows = [[name] for name in moderators]
    scorers = {name: moderator.moderate for name, moderator in moderators.items()}
    for texts in feeds.values():
        microseconds = list(measure_microseconds_per_post({**scorers}, texts, SPEED_BATCH_SIZE).values())
        for row, value in zip(rows, microseconds, strict=True):
            row.append(f"{value:.0f} ({value / microseconds[0]:.2f}x)")
    return format_markdown_table("Speed: µs a post", ("Claims", *feeds), rows)


def build_footprint_table(collections: Sequence[list[Claim]]) -> str:
    rows = [
        [f"{len(claims):,}", *(f"{value:.2f}" for value in measure_footprint(claims))]
        for claims in collections
    ]
    header = ("Claims", "Start, s", "Added memory, MB", "Adding a claim, s", "Adding a review, s")
    return format_markdown_table("Footprint", header, rows)


def main(data: Path) -> None:
    claims = read_snopes_claims(data)
    large_collection = build_large_collection(data, "dev")
    posts = read_snopes_posts(data, "dev")
    negatives = read_negatives(data, "dev")
    negatives["three tweets joined"] = build_long_posts(negatives["everyday"])
    moderators = {}
    citation_rows, scope_rows = [], []
    for collection, reranker_model in (claims, None), (claims, RERANKER_MODEL), (large_collection, None):
        name = f"{len(collection):,}" + (", with the reranker" if reranker_model else "")
        moderator = moderators[name] = Moderator.load(reranker_model=reranker_model)
        moderator.set_claims(collection)
        citation_rows.append([name, *measure_citations(moderator, posts, negatives)])
        scope_rows.append([name, *measure_scope(moderator, collection)])
    citation_header = ("Claims", "Right claim", "Wrong claim", *(f"Any claim, {kind}" for kind in negatives))
    print(format_markdown_table("Citations", citation_header, citation_rows))
    print(format_markdown_table("Scope", ("Claims", "Cases passed", "Denials cited"), scope_rows))
    print(build_ranking_table(claims, posts, Reranker(RERANKER_MODEL)))
    feeds = {"Ordinary feed": read_ordinary_feed(data)[:SPEED_POST_COUNT], "News": negatives["news"]}
    print(build_speed_table({"None": Moderator.load(), **moderators}, feeds))
    print(build_footprint_table([claims, large_collection]))


if __name__ == "__main__":
    typer.run(main)
