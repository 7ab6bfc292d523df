"""Times several scorers on the same texts."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

ROUND_COUNT = 5
SLOW_SCORER_INPUT_FRACTIONS = {"MiniLM, int8": 0.02, "TF-IDF": 0.1}
MIN_POSTS_PER_ROUND = 100

Scorer = Callable[[Sequence[str]], object]
Timer = Callable[[Sequence[str], int], float]  # Returns the seconds to score texts in batches of a size.


def time_scorer(scorer: Scorer, texts: Sequence[str], batch_size: int) -> float:
    start_time = time.perf_counter()
    for start_index in range(0, len(texts), batch_size):
        scorer(texts[start_index : start_index + batch_size])
    return time.perf_counter() - start_time


def measure_microseconds_per_post(
    scorers: dict[str, Scorer], texts: Sequence[str], batch_size: int
) -> dict[str, float]:
    timers: dict[str, Timer] = {name: partial(time_scorer, scorer) for name, scorer in scorers.items()}
    return run_interleaved_timers(timers, texts, batch_size)


def run_interleaved_timers(
    timers: dict[str, Timer], texts: Sequence[str], batch_size: int
) -> dict[str, float]:
    """Return each timer's microseconds per post. Interleaved rounds make host noise affect all alike."""
    elapsed_seconds = dict.fromkeys(timers, 0.0)
    post_counts = dict.fromkeys(timers, 0)
    round_count = max(min(ROUND_COUNT, len(texts) // batch_size), 1)
    round_size = len(texts) // round_count
    for round_index, (name, timer) in product(range(round_count), timers.items()):
        sample_size = round(round_size * SLOW_SCORER_INPUT_FRACTIONS.get(name, 1))
        sample_size = max(sample_size, min(round_size, MIN_POSTS_PER_ROUND))
        sample = texts[round_index * round_size :][:sample_size]
        elapsed_seconds[name] += timer(sample, batch_size)
        post_counts[name] += len(sample)
    return {name: elapsed_seconds[name] / post_counts[name] * 1e6 for name in timers}
