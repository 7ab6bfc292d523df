"""Measures the start-up time, memory and update time of a moderator with claims, in a fresh process."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

import msgspec
import psutil

from lexgan import Claim, Lesson, Moderator


class Footprint(NamedTuple):
    """`added_megabytes` is the resident memory of the claims and their index, after the updates."""

    start_seconds: float
    added_megabytes: float
    claim_update_seconds: float
    review_update_seconds: float


def measure_footprint(claims: list[Claim]) -> Footprint:
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        return executor.submit(_measure_in_process, msgspec.json.encode(claims)).result()


def _measure_in_process(serialized_claims: bytes) -> Footprint:
    start_time = time.perf_counter()
    moderator = Moderator.load()
    moderator.moderate(["Reports say two hostages escaped"])
    initial_bytes = psutil.Process().memory_info().rss
    claims = msgspec.json.decode(serialized_claims, type=list[Claim])
    moderator.set_claims(claims)
    moderator.moderate([f"Wow: {claims[0].text}"])
    ready_time = time.perf_counter()
    moderator.set_claims([*claims, Claim("new", "Tap water in Orlen has been contaminated with arsenic.")])
    claim_time = time.perf_counter()
    moderator.remember([Lesson("new", "The Tolvik bakery puts sawdust in its cakes", rumor=True)])
    review_time = time.perf_counter()
    added_megabytes = (psutil.Process().memory_info().rss - initial_bytes) / 1e6
    return Footprint(
        ready_time - start_time, added_megabytes, claim_time - ready_time, review_time - claim_time
    )
