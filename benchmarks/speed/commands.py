"""Times `lexgan scan` and `lexgan --help` as child processes, interleaved with another commit.

python -m benchmarks.speed.commands DATA [--baseline CHECKOUT]
"""

import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from msgspec.json import Encoder

from benchmarks.harness.checkouts import (
    BASELINE_NAME,
    CURRENT_NAME,
    BaselineOption,
    DataArgument,
    build_checkout_variables,
    list_checkouts,
    pin_to_one_core,
)
from benchmarks.harness.experiments import format_markdown_table
from benchmarks.harness.input_data import (
    CLAIMS_FILE_NAME,
    generate_unique_texts,
    read_breaking_news,
    read_ordinary_feed,
)
from benchmarks.harness.services import LEXGAN_COMMAND

START_UP_ROUND_COUNT = 3
GROWTH_FACTOR = 4

type Arguments = Sequence[str | Path]


def write_posts_file(path: Path, texts: Sequence[str], line_count: int) -> Path:
    """Write `line_count` distinct posts as JSON Lines, and return `path`."""
    unique_texts = generate_unique_texts(texts, 0, line_count)
    posts = [{"id": str(index), "text": text} for index, text in enumerate(unique_texts)]
    path.write_bytes(Encoder().encode_lines(posts))
    return path


def measure_command_seconds(checkout: Path, arguments: Arguments) -> float:
    environment = os.environ | build_checkout_variables(checkout)
    start_time = time.perf_counter()
    subprocess.run([*LEXGAN_COMMAND, *arguments], stdout=subprocess.DEVNULL, env=environment, check=True)
    return time.perf_counter() - start_time


def measure_row(
    name: str,
    arguments: Arguments,
    checkouts: dict[str, Path],
    line_count: int = 0,
    round_count: int = START_UP_ROUND_COUNT,
) -> list[str]:
    """Return the row's `name`, the median result of each of `checkouts`, and the speedup."""
    rounds = [
        {code: measure_command_seconds(checkout, arguments) for code, checkout in checkouts.items()}
        for _ in range(round_count)
    ]
    medians = {code: median(seconds[code] for seconds in rounds) for code in checkouts}
    cells = [
        f"{seconds:.2f} s, {line_count / seconds:,.0f} posts/s" if line_count else f"{seconds:.2f} s"
        for seconds in medians.values()
    ]
    if BASELINE_NAME not in medians:
        return [name, *cells, "", ""]
    return [name, *cells, f"{medians[BASELINE_NAME] / medians[CURRENT_NAME]:.2f}"]


def main(
    data_directory: DataArgument,
    baseline: BaselineOption = None,
    line_count: Annotated[int, typer.Option("--lines", help="Lines of each input.")] = 250_000,
    round_count: Annotated[int, typer.Option("--rounds", help="Runs of each checkout on the feed.")] = 2,
) -> None:
    """Print the time of each command, with its start-up, as a Markdown table."""
    checkouts = list_checkouts(baseline)
    current = list_checkouts(None)
    feed_texts = read_ordinary_feed(data_directory)
    large_count = line_count * GROWTH_FACTOR
    claims_option = ["--claims", str(data_directory / CLAIMS_FILE_NAME)]
    with TemporaryDirectory() as directory:
        single_path = write_posts_file(Path(directory, "single.jsonl"), feed_texts, 1)
        feed_path = write_posts_file(Path(directory, "feed.jsonl"), feed_texts, line_count)
        large_path = write_posts_file(Path(directory, "large.jsonl"), feed_texts, large_count)
        news_path = write_posts_file(
            Path(directory, "news.jsonl"), read_breaking_news(data_directory), line_count
        )
        all_cores_name = f"{large_count:,} lines, {os.process_cpu_count()} cores"
        rows = [
            measure_row("--help", ["--help"], checkouts),
            measure_row("One post", ["scan", "--all", single_path], checkouts),
            measure_row("One post, with claims", ["scan", *claims_option, single_path], current),
            measure_row(all_cores_name, ["scan", large_path], current, large_count, round_count=1),
        ]
        pin_to_one_core()
        news_name = f"{line_count:,} lines of breaking news"
        claims_arguments: Arguments = ["scan", *claims_option, feed_path]
        rows += [
            measure_row(f"{line_count:,} lines", ["scan", feed_path], checkouts, line_count, round_count),
            measure_row("The same, with claims", claims_arguments, current, line_count, round_count),
            measure_row(news_name, ["scan", news_path], checkouts, line_count, round_count),
            measure_row(f"{large_count:,} lines", ["scan", large_path], current, large_count, round_count=1),
        ]
    print(format_markdown_table("Commands", ("Input", CURRENT_NAME, BASELINE_NAME, "Speedup"), rows))


if __name__ == "__main__":
    typer.run(main)
