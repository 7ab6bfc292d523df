"""The texts that benchmarks time. They exclude the replies that were used for profiling."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

from lexgan.feeds.files import FileReader

PROFILED_REPLY_COUNT = 20_000
CLAIMS_FILE_NAME = "snopes_claims.jsonl.gz"


def read_distinct_texts(path: Path) -> list[str]:
    return list(dict.fromkeys(post.text for post in FileReader().posts(path)))


def read_ordinary_feed(data_directory: Path) -> list[str]:
    """Return distinct everyday tweets and replies to breaking news, shuffled."""
    everyday_texts = read_distinct_texts(data_directory / "everyday_tweets.jsonl.gz")
    replies = read_distinct_texts(data_directory / "pheme_replies.jsonl.gz")[PROFILED_REPLY_COUNT:]
    texts = list(dict.fromkeys(everyday_texts + replies))
    Random(0).shuffle(texts)
    return texts


def read_breaking_news(data_directory: Path) -> list[str]:
    return read_distinct_texts(data_directory / "pheme.jsonl")


def generate_unique_texts(texts: Sequence[str], start_index: int, count: int) -> Iterator[str]:
    """Cycle through `texts`, appending a unique link to each."""
    for index in range(start_index, start_index + count):
        yield f"{texts[index % len(texts)]} https://t.co/{index:08x}"
