"""Checks that each key press of two moderators applies to the story on screen, or is refused visibly.

python -m benchmarks.learning.two_moderators DATA
"""

import random
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import typer
from pydantic import SecretStr

from benchmarks.harness.browser import ReviewPage, launch_browser
from benchmarks.harness.input_data import read_breaking_news, read_ordinary_feed
from benchmarks.harness.load_generator import generate_load
from benchmarks.harness.serve_process import ServeProcess
from benchmarks.harness.services import run_services, wait_until
from benchmarks.harness.topic_client import TopicClient
from benchmarks.stream.latency import format_latency_percentiles
from lexgan.text.story_key import compute_story_key
from lexgan_workers.sockets import LOOPBACK_HOST

REVIEWERS = ("ann", "bo")
ACTIONS_BY_KEY = {"c": "confirmed", "d": "dismissed"}
# The keys that precede a review key, with no delay after them.
NAVIGATION_KEY_WEIGHTS = {"": 80, "j": 10, "s": 4, "k": 3, "r": 3}
# The delay before a key is uniform up to this, so some keys fall within the page's 350 ms guard.
MAX_KEY_DELAY_SECONDS = 0.6
# The posts arrive within the shortest time that the reviews can take.
MIN_SECONDS_PER_REVIEW = 0.4
OUTCOME_PATTERN = re.compile(r"^(Confirmed|Dismissed|Not reviewed|Not saved)")

# Runs before the page's own handler. It records the texts on screen, and marks the current notice as old.
RECORD_SCREEN_SCRIPT = """addEventListener("keydown", () => {
    const selector = "#story .lead-text .text, #story .rewordings li:has(:checked) .text";
    window.textsOnScreen = [...document.querySelectorAll(selector)].map((element) => element.textContent);
    document.querySelector("#notice > span")?.setAttribute("data-old", "");
}, { capture: true })"""


@dataclass(frozen=True)
class KeyPress:
    """A press of a review key, the keys of the stories on screen at that time, and the page's notice."""

    action: str
    story_keys: frozenset[str]
    notice: str
    latency_seconds: float

    @property
    def is_saved(self) -> bool:
        return not self.notice.startswith("Not ")

    def matches_reviews(self, reviews: list[dict[str, Any]]) -> bool:
        """Return whether `reviews` are of the stories on screen, less those that the notice left out."""
        omissions = re.search(r"Left out (\d+)", self.notice)
        expected_count = len(self.story_keys) - (int(omissions[1]) if omissions else 0)
        story_keys = {review["story"] for review in reviews if review["action"] == self.action}
        return story_keys <= self.story_keys and len(story_keys) == len(reviews) == expected_count


def press_review_key(review_page: ReviewPage, key: str) -> KeyPress:
    """Press `key`, and wait for its outcome. A key that the page ignores raises Playwright's TimeoutError."""
    page = review_page.page
    outcome = page.locator("#notice > span:not([data-old])").filter(has_text=OUTCOME_PATTERN)
    reach_dialog = page.locator("#reach-dialog[open]")
    start_time = time.perf_counter()
    review_page.press_keys(key)
    texts = page.evaluate("textsOnScreen")
    outcome.or_(reach_dialog).first.wait_for()
    latency_seconds = time.perf_counter() - start_time
    if reach_dialog.count():
        review_page.press_keys("Escape")
    story_keys = frozenset(map(compute_story_key, texts))
    return KeyPress(ACTIONS_BY_KEY[key], story_keys, outcome.inner_text(), latency_seconds)


def review_by_keyboard(port: int, review_count: int, reviewer: str) -> list[KeyPress]:
    """Press keys as `reviewer` until `review_count` presses are saved, and return every press of c or d."""
    rng = random.Random(reviewer)
    presses: list[KeyPress] = []
    with launch_browser() as browser:
        review_page = ReviewPage(browser.new_page())
        review_page.page.add_init_script(RECORD_SCREEN_SCRIPT)
        review_page.page.goto(f"http://{LOOPBACK_HOST}:{port}/#token={reviewer}-token")
        review_page.wait_until_reviewable()
        while sum(press.is_saved for press in presses) < review_count:
            time.sleep(rng.uniform(0, MAX_KEY_DELAY_SECONDS))
            review_page.press_keys(*rng.choices(*zip(*NAVIGATION_KEY_WEIGHTS.items(), strict=True))[0])
            presses.append(press_review_key(review_page, rng.choice(list(ACTIONS_BY_KEY))))
            if re.search("already reviewed|no longer", presses[-1].notice) and not presses[-1].is_saved:
                review_page.press_keys("s")
    return presses


def read_reviews_by_request(server: ServeProcess, reviewer: str) -> list[list[dict[str, Any]]]:
    """Return the history of `reviewer`, oldest first, with one list for each request."""
    reviews_by_request: dict[str, list[dict[str, Any]]] = {}
    parameters = {"reviewer": reviewer, "limit": "1000"}
    while True:
        _, response = server.send_request(f"/v1/reviews?{urlencode(parameters)}")
        for review in response["reviews"]:
            reviews_by_request.setdefault(review["request_id"], []).append(review)
        if not response.get("next"):
            return list(reviews_by_request.values())[::-1]
        parameters["cursor"] = response["next"]


def report_presses(reviewer: str, presses: list[KeyPress], history: list[list[dict[str, Any]]]) -> int:
    """Print the outcomes of `presses`, and return how many differ from `history`."""
    saved_presses = [press for press in presses if press.is_saved]
    mismatch_count = sum(
        not (press and reviews and press.matches_reviews(reviews))
        for press, reviews in zip_longest(saved_presses, history)
    )
    print(
        f"{reviewer}: {len(presses)} presses, {len(saved_presses)} saved. The history has {len(history)} "
        f"requests, of {sum(map(len, history))} stories. {mismatch_count} differ from the screen"
    )
    latencies_seconds = [press.latency_seconds for press in saved_presses]
    print(f"  From a key press to its notice: {format_latency_percentiles(latencies_seconds)}")
    for notice, count in Counter(press.notice for press in presses if not press.is_saved).most_common():
        print(f"  {count} refused: {notice}")
    return mismatch_count


def main(data: Path, reviews: int = 200, posts: int = 100_000) -> None:
    texts = (read_breaking_news(data) + read_ordinary_feed(data))[:posts]
    random.Random(0).shuffle(texts)
    posts_per_second = round(posts / (reviews * MIN_SECONDS_PER_REVIEW))
    with run_services() as services:
        tokens = {reviewer: SecretStr(f"{reviewer}-token") for reviewer in REVIEWERS}
        settings = services.create_settings(review_tokens=tokens)
        topic_client = TopicClient(settings)
        with ServeProcess(settings, services.directory) as server, ThreadPoolExecutor() as executor:
            server.wait_for_healthy_replicas()
            results = executor.map(partial(review_by_keyboard, server.port, reviews), REVIEWERS)
            with generate_load(topic_client, texts, posts_per_second) as produced_values:
                wait_until(lambda: len(produced_values) >= posts, f"{posts} posts", timeout_seconds=reviews)
            presses_by_reviewer = dict(zip(REVIEWERS, results, strict=True))
            print(f"{server.get_counter('posts'):,} posts were scored during the reviews")
            mismatch_count = sum(
                report_presses(reviewer, presses, read_reviews_by_request(server, reviewer))
                for reviewer, presses in presses_by_reviewer.items()
            )
    raise typer.Exit(int(mismatch_count > 0))


if __name__ == "__main__":
    typer.run(main)
