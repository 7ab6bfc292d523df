"""Compares the verdicts on Kafka with the output of `lexgan scan --all` for the same posts."""

import math
import subprocess
from dataclasses import dataclass
from pathlib import Path

import msgspec

from benchmarks.harness.services import LEXGAN_COMMAND, build_environment
from benchmarks.harness.topic_client import TopicClient
from lexgan.inference.verdict import Verdict

SCORE_TOLERANCE = 1e-3


@dataclass(frozen=True)
class DeliveryReport:
    post_count: int
    lost_count: int
    duplicate_count: int
    mismatch_count: int
    aborted_write_count: int

    @property
    def exactly_once(self) -> bool:
        return not (self.lost_count or self.duplicate_count or self.mismatch_count)


def check_delivery(topic_client: TopicClient, posts_path: Path) -> DeliveryReport:
    command = [*LEXGAN_COMMAND, "scan", "--all", str(posts_path)]
    scan_output = subprocess.check_output(command, env=build_environment(topic_client.settings))
    expected_verdicts = {
        verdict.id: verdict for verdict in msgspec.json.Decoder(Verdict).decode_lines(scan_output)
    }
    delivered_ids: set[str] = set()
    committed_count = 0
    mismatch_count = 0
    for verdict in topic_client.read_verdicts():
        committed_count += 1
        delivered_ids.add(verdict.id)
        expected = expected_verdicts.get(verdict.id)
        mismatch_count += not (expected and are_verdicts_equivalent(verdict, expected))
    written_count = sum(1 for _ in topic_client.read_verdicts(committed_only=False))
    return DeliveryReport(
        post_count=len(expected_verdicts),
        lost_count=len(expected_verdicts.keys() - delivered_ids),
        duplicate_count=committed_count - len(delivered_ids),
        mismatch_count=mismatch_count,
        aborted_write_count=written_count - committed_count,
    )


def are_verdicts_equivalent(actual: Verdict, expected: Verdict) -> bool:
    """Return whether decision, text and token spans are equal, and scores are within `SCORE_TOLERANCE`."""
    return (
        (actual.decision, actual.text) == (expected.decision, expected.text)
        and _get_token_spans(actual) == _get_token_spans(expected)
        and math.isclose(actual.rumor_score or 0, expected.rumor_score or 0, abs_tol=SCORE_TOLERANCE)
        and math.isclose(actual.anomaly_score, expected.anomaly_score, abs_tol=SCORE_TOLERANCE)
        and all(actual.text[token.start : token.end] == token.text for token in actual.tokens)
    )


def _get_token_spans(verdict: Verdict) -> list[tuple[int, int]]:
    return sorted((token.start, token.end) for token in verdict.tokens)
