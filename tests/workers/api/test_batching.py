import asyncio
import threading

from lexgan.feeds.post import Post
from lexgan_workers.api.batching import MAX_STEP_COST, RequestScheduler
from lexgan_workers.kafka.clients import BrokerError


def submit_request(scheduler, *texts):
    posts = [Post(str(index), text) for index, text in enumerate(texts)]
    return asyncio.create_task(scheduler.moderate(posts, [len(text) for text in texts]))


def test_small_request_is_answered_while_a_large_step_is_running():
    release = threading.Event()

    def moderate(posts):
        if len(posts[0].text) > MAX_STEP_COST:
            release.wait()
        return posts

    async def run_requests():
        scheduler = RequestScheduler(moderate)
        large_request = submit_request(scheduler, "a" * 1_000_000)
        try:
            [verdict] = await asyncio.wait_for(submit_request(scheduler, "hello"), 20)
            assert (verdict.text, large_request.done()) == ("hello", False)
        finally:
            release.set()
        await large_request

    asyncio.run(run_requests())


def test_large_requests_take_turns_in_bounded_steps_and_keep_their_order():
    steps = []

    def moderate(posts):
        steps.append([post.text for post in posts])
        return posts

    async def run_requests():
        scheduler = RequestScheduler(moderate)
        return await asyncio.gather(*(submit_request(scheduler, *[letter * 5000] * 60) for letter in "ab"))

    for letter, verdicts in zip("ab", asyncio.run(run_requests()), strict=True):
        assert [(int(verdict.id), verdict.text[0]) for verdict in verdicts] == [
            (i, letter) for i in range(60)
        ]
    assert max(sum(map(len, texts)) for texts in steps) <= MAX_STEP_COST
    assert [texts[0][0] for texts in steps[:4]] == ["a", "b", "a", "b"]


def test_post_that_raises_fails_only_its_own_request():
    def moderate(posts):
        if any(post.text == "bad" for post in posts):
            raise ValueError
        return posts

    async def run_requests():
        scheduler = RequestScheduler(moderate)
        requests = [submit_request(scheduler, text) for text in ("first", "bad", "last")]
        return await asyncio.gather(*requests, return_exceptions=True)

    [first_verdict], error, [last_verdict] = asyncio.run(run_requests())

    assert (first_verdict.text, type(error), last_verdict.text) == ("first", ValueError, "last")


def test_unavailable_service_fails_all_queued_requests_after_one_call():
    calls = []

    def moderate(posts):
        calls.append(posts)
        raise BrokerError("still catching up")

    async def run_requests():
        scheduler = RequestScheduler(moderate)
        requests = [submit_request(scheduler, "a" * MAX_STEP_COST) for _ in range(5)]
        return await asyncio.gather(*requests, return_exceptions=True)

    assert [type(error) for error in asyncio.run(run_requests())] == [BrokerError] * 5
    assert len(calls) == 1


def test_cancelled_request_is_not_scored():
    release = threading.Event()
    scored_texts = []

    def moderate(posts):
        release.wait()
        scored_texts.extend(post.text[0] for post in posts)
        return posts

    async def run_requests():
        scheduler = RequestScheduler(moderate)
        first, cancelled, last = (submit_request(scheduler, letter * MAX_STEP_COST) for letter in "abc")
        await asyncio.sleep(0)
        cancelled.cancel()
        await asyncio.wait([cancelled])
        release.set()
        await asyncio.gather(first, last)

    asyncio.run(run_requests())

    assert scored_texts == ["a", "c"]
