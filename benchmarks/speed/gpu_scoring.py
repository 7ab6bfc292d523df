"""Compares scoring on a GPU with one core of the same machine. It needs no Ray.

python -m benchmarks.speed.gpu_scoring DATA
"""

from pathlib import Path

import torch
import typer

from benchmarks.harness.experiments import format_markdown_table
from benchmarks.harness.input_data import read_breaking_news, read_ordinary_feed
from benchmarks.harness.timing import ROUND_COUNT, Scorer, measure_microseconds_per_post
from lexgan import Moderator
from lexgan.inference.verdict import Verdict
from lexgan.model.inference_session import Device

DEVICES: tuple[Device, ...] = ("cpu", "gpu")
WARMUP_POST_COUNT = 1000


def build_scoring_table(feed_texts: list[str], news_texts: list[str]) -> str:
    """Time `Moderator.moderate` on each device, interleaved."""
    workloads = {
        "The feed, 4,000 a call": (feed_texts, 4000),
        "64 a call": (feed_texts[:40_000], 64),
        "One a call": (feed_texts[:3000], 1),
        "Breaking news": (news_texts, len(news_texts) // ROUND_COUNT),
    }
    scorers: dict[str, Scorer] = {device: Moderator.load(device=device).moderate for device in DEVICES}
    for scorer in scorers.values():
        scorer(feed_texts[-WARMUP_POST_COUNT:])
    columns = [measure_microseconds_per_post(scorers, *workload) for workload in workloads.values()]
    rows = [[device, *(f"{column[device]:,.1f}" for column in columns)] for device in DEVICES]
    return format_markdown_table("Microseconds a post", ("Device", *workloads), rows)


def compare_device_verdicts(texts: list[str]) -> str:
    """Return a summary of the differences between the CPU's and the GPU's verdicts on `texts`."""
    cpu_verdicts = Moderator.load(device="cpu").moderate(texts)
    gpu_verdicts = Moderator.load(device="gpu").moderate(texts)
    verdict_pairs = list(zip(cpu_verdicts, gpu_verdicts, strict=True))
    decision_mismatch_count = sum(cpu.decision != gpu.decision for cpu, gpu in verdict_pairs)
    token_mismatch_count = sum(_get_token_texts(cpu) != _get_token_texts(gpu) for cpu, gpu in verdict_pairs)
    max_score_difference = max(
        abs(cpu.rumor_score - gpu.rumor_score)
        for cpu, gpu in verdict_pairs
        if cpu.rumor_score is not None and gpu.rumor_score is not None
    )
    return (
        f"Of {len(texts):,} posts, {decision_mismatch_count} get a different decision on the GPU, "
        f"and {token_mismatch_count} different explanation tokens. "
        f"Rumor scores differ by at most {max_score_difference:.5f}. "
        f"torch reserved {torch.cuda.max_memory_reserved() / 1e6:.0f} MB of GPU memory."
    )


def _get_token_texts(verdict: Verdict) -> list[str]:
    return [token.text for token in verdict.tokens]


def main(data: Path) -> None:
    print(torch.cuda.get_device_name())
    feed_texts = read_ordinary_feed(data)
    news_texts = read_breaking_news(data)
    print(build_scoring_table(feed_texts, news_texts))
    print(compare_device_verdicts(feed_texts + news_texts))


if __name__ == "__main__":
    typer.run(main)
