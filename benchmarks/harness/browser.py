"""Headless Chromium that can reach only loopback, and a driver for the review page."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager

from playwright.sync_api import Browser, Page, expect, sync_playwright

from lexgan_workers.sockets import LOOPBACK_HOST

LOOPBACK_BROWSER_ARGUMENTS = [
    "--disable-quic",
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK_HOST}",
]
EXPECT_TIMEOUT_MS = 30_000


def find_chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def launch_browser() -> Iterator[Browser]:
    expect.set_options(timeout=EXPECT_TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=LOOPBACK_BROWSER_ARGUMENTS)
        with closing(browser):
            yield browser


class ReviewPage:
    """The parts of the review page in `page`, and the steps that a moderator takes."""

    def __init__(self, page: Page) -> None:
        self.page = page
        self.rows = page.locator("#queue > li")
        self.selected_row = page.locator("#queue > li[aria-current=true]")
        self.story = page.locator("#story")
        self.story_text = page.locator("#story .lead-text .text")
        self.notice = page.locator("#notice")

    def press_keys(self, *keys: str) -> None:
        for key in keys:
            self.page.keyboard.press(key)

    def wait_until_reviewable(self) -> None:
        self.page.wait_for_selector("#confirm[aria-disabled=false]")

    def submit_review(self, key: str) -> None:
        """Press `key`, which is "c" or "d", and wait until the review is saved."""
        self.wait_until_reviewable()
        self.press_keys(key)
        expect(self.notice).to_contain_text("Confirmed" if key == "c" else "Dismissed")

    def search_queue(self, query: str) -> None:
        self.page.fill("#search", query)
        self.press_keys("Enter")
        self.page.wait_for_selector("#queue[aria-busy=false]", state="attached")
