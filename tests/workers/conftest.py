"""All tests share one Kafka and one Redis. Each test gets its own topics and consumer group."""

import random
import subprocess
from contextlib import ExitStack, closing
from datetime import UTC, datetime

import pytest
import structlog

from benchmarks.harness.browser import find_chromium, launch_browser
from benchmarks.harness.in_process import run_api_in_process, run_stream_in_process
from benchmarks.harness.input_data import read_distinct_texts
from benchmarks.harness.load_generator import encode_post
from benchmarks.harness.services import (
    LEXGAN_COMMAND,
    TIMEOUT_SECONDS,
    build_environment,
    run_services,
)
from benchmarks.harness.topic_client import TopicClient
from lexgan import Moderator
from lexgan_workers.commands.demo import SAMPLE_POSTS_PATH
from lexgan_workers.feedback.producer import FeedbackProducer
from lexgan_workers.formats.feedback_record import FeedbackRecord
from lexgan_workers.local.downloads import DownloadError
from lexgan_workers.sockets import LOOPBACK_HOST

# By default, each logged exception is rendered with its local variables, which takes seconds.
structlog.configure([structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)])


@pytest.fixture(scope="session")
def services(skip_unavailable):
    with ExitStack() as stack:
        try:
            running_services = stack.enter_context(run_services({"group.min.session.timeout.ms": 1000}))
        except DownloadError as error:
            skip_unavailable(str(error))
        yield running_services


@pytest.fixture
def settings(services):
    return services.create_settings()


@pytest.fixture
def topic_client(settings):
    return TopicClient(settings)


@pytest.fixture(scope="session")
def moderator():
    return Moderator.load()


@pytest.fixture(scope="session")
def texts():
    return read_distinct_texts(SAMPLE_POSTS_PATH)


@pytest.fixture(scope="session")
def run_stream():
    """Return a context manager that runs a replica's stream in this process, without Ray."""
    return run_stream_in_process


@pytest.fixture(scope="session")
def process_pending_records(run_stream):
    """Return a function that streams the records now on the input topic, and returns the counters."""

    def process_records(settings, topic_client=None):
        with run_stream(settings) as processor:
            (topic_client or TopicClient(settings)).wait_until_committed()
        return processor.stats.get_status().counts

    return process_records


@pytest.fixture(scope="session")
def run_lexgan():
    def run_command(settings, *arguments, **options):
        command = [*LEXGAN_COMMAND, *map(str, arguments)]
        # SIGTERM lets a command that times out stop the servers that it started.
        return subprocess.run(
            ["timeout", "--foreground", "--kill-after=30", str(TIMEOUT_SECONDS), *command],
            env=build_environment(settings),
            capture_output=True,
            text=True,
            **options,
        )

    return run_command


@pytest.fixture(scope="module")
def browser(skip_unavailable):
    """Yield Chromium. A wider scope would leave Playwright's event loop running during asyncio tests."""
    if not find_chromium():
        skip_unavailable("chromium is not on PATH")
    with launch_browser() as running_browser:
        yield running_browser


@pytest.fixture
def open_page(browser):
    """Yield a function that opens a URL in Chromium. A script error or an external request fails the test."""
    browser_errors = []

    def record_external_request(request):
        if not request.url.startswith(f"http://{LOOPBACK_HOST}:"):
            browser_errors.append(request)

    def open_url(url, **page_options):
        page = browser.new_page(**page_options)
        page.on("pageerror", lambda error: browser_errors.append(error))
        page.on("dialog", lambda dialog: browser_errors.append(dialog))
        page.on("request", record_external_request)
        page.goto(url)
        return page

    yield open_url
    for context in browser.contexts:
        context.close()
    assert not browser_errors


@pytest.fixture(scope="session")
def run_api():
    """Return a context manager that serves the HTTP API in this process, and yields a request function."""
    return run_api_in_process


@pytest.fixture(scope="session")
def publish_new_rumor_feedback(texts):
    """Return a function that publishes reviews of two claims that the starter model gets wrong."""
    filler_words = sorted({word for text in texts for word in text.split() if word.isalpha()})
    labels_by_claim = {"garlic tea cures diabetes": "rumor", "officials say the ferry has sunk": "non-rumor"}

    def publish_feedback(settings, relabel=lambda label: label):
        rng = random.Random(0)
        created_at = datetime.now(UTC)
        records = [
            FeedbackRecord(
                id=f"{label}-{index}",
                text=" ".join([claim, *rng.sample(filler_words, 3)]),
                label=relabel(label),
                reviewer="ann",
                created_at=created_at,
            )
            for index in range(100)
            for claim, label in labels_by_claim.items()
        ]
        with closing(FeedbackProducer(settings)) as producer:
            producer.publish_records(records)
        TopicClient(settings).write_records(encode_post(index, texts) for index in range(len(texts)))

    return publish_feedback
