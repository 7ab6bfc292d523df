"""The tables on citations, false matches, ranking and scope."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.claims.baselines import RANK_CUTOFF, Bm25Ranker, EmbeddingRanker
from benchmarks.claims.cached_reranker import CachedReranker
from benchmarks.claims.data import ClaimPost
from benchmarks.claims.training_pairs import encode_claims
from benchmarks.harness.experiments import format_markdown_table
from benchmarks.harness.timing import measure_microseconds_per_post
from lexgan import Claim, Lesson, Moderator
from lexgan.inference.verdict import Verdict
from lexgan.matching.matcher import Matcher
from lexgan.matching.reranker import Reranker

RANKED_CANDIDATE_COUNT = 50
RANKING_BATCH_SIZE = 32
DENIALS_PATH = Path(__file__).parent / "denials.jsonl"
CASES_PATH = Path(__file__).parents[2] / "tests/core/inference/matching_cases.jsonl"

type Ranker = Callable[[Sequence[str]], list[list[int]]]


def measure_citations(
    moderator: Moderator, posts: Sequence[ClaimPost], negatives: dict[str, list[str]]
) -> list[str]:
    """Return the rates of right and wrong citations for `posts`, and of any citation for each `negatives`."""
    verdicts = moderator.moderate([post.text for post in posts])
    right_count = _count_right_citations(verdicts, posts)
    cells = [
        _format_rate(count, len(posts)) for count in (right_count, _count_citations(verdicts) - right_count)
    ]
    return cells + [
        _format_rate(_count_citations(moderator.moderate(texts)), len(texts)) for texts in negatives.values()
    ]


def measure_scope(moderator: Moderator, claims: Sequence[Claim]) -> list[str]:
    """Return the rates of passed cases and of cited denials. This replaces the moderator's claims."""
    cases = _read_json_lines(CASES_PATH)
    moderator.set_claims(
        [*claims, *(Claim(case["claim"], case["claim"]) for case in cases if "claim" in case)]
    )
    results = []
    for case in cases:
        reviewed_text = case.get("confirmed") or case.get("dismissed")
        moderator.remember([Lesson("review", reviewed_text, "confirmed" in case)] if reviewed_text else [])
        for key in "matches", "does_not_match":
            for verdict in moderator.moderate(case[key]):
                if "dismissed" in case and key == "matches":
                    results.append(verdict.decision == "passed")
                else:
                    results.append(bool(verdict.claim or verdict.feedback) == (key == "matches"))
    moderator.remember([])
    moderator.set_claims(claims)
    denials = [ClaimPost(row["text"], [row["claim_id"]]) for row in _read_json_lines(DENIALS_PATH)]
    cited_count = _count_right_citations(moderator.moderate([post.text for post in denials]), denials)
    return [_format_rate(sum(results), len(results)), _format_rate(cited_count, len(denials))]


def build_ranking_table(claims: Sequence[Claim], posts: Sequence[ClaimPost], reranker: Reranker) -> str:
    """Rank claims without a threshold. The timing includes the embedding of posts, but not of claims."""
    group = encode_claims(claims)
    cached_reranker = CachedReranker()
    entry_vectors = np.array([cached_reranker.embed_text(entry.full_text) for entry in group.entries])
    cached_reranker.save()
    rankers: dict[str, Ranker] = {
        "BM25": Bm25Ranker(group.entries).rank,
        "MiniLM alone": EmbeddingRanker(reranker, entry_vectors).rank,
        "lexgan": partial(_rank_with_matcher, Matcher([group])),
        "lexgan with the reranker": partial(_rank_with_matcher, Matcher([group], reranker)),
    }
    texts = [post.text for post in posts]
    mrr_by_name = {name: _compute_mrr(rank(texts), claims, posts) for name, rank in rankers.items()}
    microseconds = measure_microseconds_per_post({**rankers}, texts, RANKING_BATCH_SIZE)
    rows = [[name, f"{mrr_by_name[name]:.3f}", f"{microseconds[name]:,.0f}"] for name in rankers]
    return format_markdown_table("Ranking", ("Ranker", f"MRR@{RANK_CUTOFF}", "µs a post"), rows)


def _rank_with_matcher(matcher: Matcher, texts: Sequence[str]) -> list[list[int]]:
    pairs = matcher.rank_entries(texts, RANKED_CANDIDATE_COUNT).truncate(RANK_CUTOFF)
    row_starts = pairs.post_indices.searchsorted(range(1, len(texts)))
    return [row.tolist() for row in np.split(pairs.entry_indices, row_starts)]


def _compute_mrr(rankings: list[list[int]], claims: Sequence[Claim], posts: Sequence[ClaimPost]) -> float:
    reciprocal_ranks = [
        next((1 / rank for rank, index in enumerate(ranking, 1) if claims[index].id in post.claim_ids), 0)
        for ranking, post in zip(rankings, posts, strict=True)
    ]
    return float(np.mean(reciprocal_ranks))


def _count_citations(verdicts: Sequence[Verdict]) -> int:
    return sum(verdict.claim is not None for verdict in verdicts)


def _count_right_citations(verdicts: Sequence[Verdict], posts: Sequence[ClaimPost]) -> int:
    pairs = zip(verdicts, posts, strict=True)
    return sum(verdict.claim is not None and verdict.claim.id in post.claim_ids for verdict, post in pairs)


def _format_rate(count: int, total: int) -> str:
    return f"{count / total:.2%} ({count:,} of {total:,})"


def _read_json_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]
