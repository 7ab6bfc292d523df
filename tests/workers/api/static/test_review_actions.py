"""Each key press applies to the story on screen or is refused visibly, and the page reports the outcome."""

import signal

import pytest
from playwright.sync_api import expect

from benchmarks.harness.services import wait_until
from lexgan.text.story_key import compute_story_key

REVIEWS_ROUTE = "**/v1/reviews"
SYNC_ROUTE = "**/v1/queue/sync"


def dispatch_key(review_page, **event_properties):
    review_page.page.locator("body").dispatch_event("keydown", {"bubbles": True} | event_properties)


def block_updates(review_page):
    """Fail each later sync request, so that the page acts on outdated rows."""
    review_page.page.route(SYNC_ROUTE, lambda route: route.abort())
    expect(review_page.page.locator("#status")).to_contain_text("The list is not current")


def hold_first_review(page):
    """Hold the first review request, and return a function that releases it."""
    held_routes = []
    # With `times=1`, Playwright would stop intercepting, which can release the held request.
    page.route(REVIEWS_ROUTE, lambda route: route.continue_() if held_routes else held_routes.append(route))

    def release_review():
        wait_until(lambda: page.evaluate("true") and held_routes, "the request")
        held_routes[0].continue_()

    return release_review


def test_a_key_applies_at_once_after_a_move_with_caps_lock_and_on_another_layout(stack, open_review_page):
    posts = stack.publish_stories(5)
    review_page = open_review_page()
    review_page.wait_until_reviewable()

    review_page.press_keys("j", "d")
    expect(review_page.story_text).to_have_text(posts[2]["text"])
    review_page.wait_until_reviewable()
    dispatch_key(review_page, key="D", code="KeyD", repeat=True)
    review_page.press_keys("Control+d", "C")
    expect(review_page.story_text).to_have_text(posts[3]["text"])
    review_page.wait_until_reviewable()
    dispatch_key(review_page, key="в", code="KeyD")
    expect(review_page.story_text).to_have_text(posts[4]["text"])

    actions = [[review["action"] for review in stack.list_reviews(post)] for post in posts]
    assert actions == [[], ["dismissed"], ["confirmed"], ["dismissed"], []]


def test_a_second_press_is_refused_visibly_and_the_first_key_after_a_pause_applies(stack, open_review_page):
    first_post, second_post = stack.publish_stories(2)
    review_page = open_review_page()
    page = review_page.page
    page.clock.install()
    page.reload()
    review_page.wait_until_reviewable()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 10)
    release_review = hold_first_review(page)

    review_page.press_keys("d", "d")
    expect(review_page.notice).to_have_text("Not reviewed: this story's review is being saved.")
    expect(review_page.selected_row).to_contain_text("Saving")
    release_review()
    expect(review_page.story_text).to_have_text(second_post["text"])
    review_page.press_keys("d")
    expect(review_page.notice).to_contain_text("this story has only just appeared")
    assert stack.list_reviews(second_post) == []

    with page.expect_request(lambda request: "sync" in request.url and not request.post_data_json["story"]):
        page.clock.fast_forward("10:00")
        page.clock.resume()
    review_page.submit_review("c")
    assert stack.list_actions(first_post) == [("dismissed", "ann")]
    assert stack.list_actions(second_post) == [("confirmed", "ann")]


def test_a_slow_review_is_still_saving_after_a_refresh_and_then_appears_in_the_history(
    stack, open_review_page
):
    first_post, second_post = stack.publish_stories(2)
    review_page = open_review_page()
    page = review_page.page
    review_page.wait_until_reviewable()
    release_review = hold_first_review(page)

    review_page.press_keys("d", "r")

    expect(review_page.story_text).to_have_text(second_post["text"])
    expect(review_page.rows.first).to_contain_text("Saving")
    review_page.press_keys("h")
    page.wait_for_selector("#history[aria-busy=false]", state="attached")
    release_review()
    expect(page.locator("#history > li").first).to_contain_text(first_post["id"])
    stack.submit_review(second_post, "rumor", "bo")
    review_page.press_keys("r")
    expect(page.locator("#history > li").first).to_contain_text(second_post["id"])


@pytest.mark.parametrize(
    ("change", "expected_cause"),
    [("deletion", "the story is no longer in the queue"), ("review", "bo has already reviewed the story")],
)
def test_a_change_that_the_page_has_not_seen_refuses_the_review(
    stack, open_review_page, change, expected_cause
):
    first_post, second_post = stack.publish_stories(2)
    review_page = open_review_page()
    review_page.wait_until_reviewable()
    block_updates(review_page)
    if change == "deletion":
        stack.delete_posts(first_post)
        wait_until(lambda: not stack.get_post_ids(first_post["text"]), "the deletion")
    else:
        stack.submit_review(first_post, "rumor", "bo")

    review_page.press_keys("d")

    expect(review_page.notice).to_have_text(f"Not reviewed: {expected_cause}.")
    assert ("dismissed", "ann") not in stack.list_actions(first_post) + stack.list_actions(second_post)


def test_two_moderators_get_different_stories_and_see_each_others_reviews(stack, open_review_page):
    posts = stack.publish_stories(3)
    ann_page = open_review_page("ann")
    expect(ann_page.story_text).to_have_text(posts[0]["text"])
    bo_page = open_review_page("bo")
    expect(bo_page.story_text).to_have_text(posts[1]["text"])
    expect(ann_page.rows.nth(1)).to_contain_text("Open by bo")

    ann_page.submit_review("d")

    expect(ann_page.story_text).to_have_text(posts[2]["text"])
    bo_page.submit_review("c")
    expect(ann_page.rows.nth(1)).to_contain_text("Confirmed by bo")


def test_the_selection_leaves_a_next_story_that_a_colleague_has_only_just_opened(stack, open_review_page):
    posts = stack.publish_stories(3)
    review_page = open_review_page()
    review_page.wait_until_reviewable()
    # With its timers stopped, the page neither polls nor ends the guard of a new selection.
    with review_page.page.expect_response(SYNC_ROUTE):
        review_page.page.evaluate("() => void (window.setTimeout = () => 0)")
    lease_request = {"seat": "bo", "story": compute_story_key(posts[1]["text"]), "stories": []}
    assert stack.send_request("/v1/queue/sync", lease_request, "bo-token")[0] == 200

    review_page.press_keys("d")

    expect(review_page.story_text).to_have_text(posts[2]["text"])
    expect(review_page.rows.nth(1)).to_contain_text("Open by bo")


def test_skip_saves_nothing_and_checked_rows_are_reviewed_and_undone_together(stack, open_review_page):
    posts = stack.publish_stories(4)
    review_page = open_review_page()
    review_page.wait_until_reviewable()

    review_page.press_keys("s")
    expect(review_page.story_text).to_have_text(posts[1]["text"])
    expect(review_page.rows.first).to_contain_text("Skipped")
    review_page.press_keys("x", "j", "j", "x", "n")
    review_page.page.keyboard.type("checked with the desk")
    review_page.press_keys("Enter", "r")
    expect(review_page.story.locator(".text")).to_have_text([posts[1]["text"], posts[3]["text"]])
    review_page.submit_review("d")

    notes = [[review["note"] for review in stack.list_reviews(post)] for post in posts]
    assert notes == [[], ["checked with the desk"], [], ["checked with the desk"]]
    expect(review_page.page.locator("#note")).to_have_value("")
    review_page.press_keys("u")
    expect(review_page.notice).to_contain_text("and 1 other story")
    expect(review_page.notice).to_contain_text("Undid")
    assert [stack.list_reviews(post)[0]["status"] for post in posts[1::2]] == ["retracted"] * 2


def test_rewordings_share_a_row_and_one_stays_unchecked_across_a_refresh(stack, open_review_page):
    shared_words = stack.create_text(word_count=16)
    posts = [stack.create_post(stack.create_text(shared_words, word_count=1)) for _ in range(3)]
    stack.publish_posts(posts)
    review_page = open_review_page()
    expect(review_page.rows).to_contain_text(["2 rewordings"])
    rewording = review_page.story.locator(".rewordings > li").first
    omitted_text = rewording.locator(".text").inner_text()

    rewording.get_by_role("checkbox").uncheck()
    review_page.press_keys("r")
    review_page.submit_review("d")

    assert [post["text"] for post in posts if not stack.list_reviews(post)] == [omitted_text]
    expect(review_page.story_text).to_have_text(omitted_text)


def test_a_confirmation_with_a_broad_reach_asks_first(stack, open_review_page):
    shared_words = stack.create_text(decision="passed", word_count=6)
    passed_texts = [stack.create_text(shared_words, "passed", word_count=10) for _ in range(15)]
    stack.publish_posts([stack.create_post(text, author="bystander") for text in passed_texts])
    [post] = stack.publish_posts([stack.create_post(shared_words)])
    reach_request = {"stories": [compute_story_key(shared_words)]}
    wait_until(lambda: stack.send_request("/v1/reach", reach_request)[1]["broad"], "a sample with the posts")
    review_page = open_review_page(parameters={"view": "audit"})
    dialog = review_page.page.get_by_role("dialog")
    review_page.wait_until_reviewable()

    review_page.press_keys("c")

    expect(dialog).to_contain_text("It would also flag")
    expect(dialog.get_by_role("blockquote")).to_have_text(post["text"])
    assert set() < set(dialog.locator(".text").all_inner_texts()) < set(passed_texts)
    review_page.press_keys("d", "Enter")
    expect(review_page.notice).to_have_text("Not reviewed: the confirmation was cancelled.")
    assert stack.list_reviews(post) == []
    review_page.press_keys("c")
    dialog.get_by_role("button", name="Confirm anyway").click()
    expect(review_page.notice).to_contain_text("Confirmed")
    assert stack.list_actions(post) == [("confirmed", "ann")]


def test_one_id_with_two_wordings_is_done_after_each_is_reviewed(stack, open_review_page):
    [post] = stack.publish_stories(1)
    review_page = open_review_page()
    review_page.submit_review("c")
    [edited_post] = stack.publish_posts([post | {"text": stack.create_text()}])
    expect(review_page.story_text).to_have_text(edited_post["text"])

    review_page.submit_review("d")

    review_page.page.reload()
    expect(review_page.page.locator("#empty")).to_have_text("No unreviewed story matches.")
    reviews = stack.list_reviews(post) + stack.list_reviews(edited_post)
    assert [review["status"] for review in reviews] == ["in-force"] * 2


def test_a_reply_that_is_cut_off_is_retried_and_saves_one_review(stack, open_review_page):
    [post] = stack.publish_stories(1)
    review_page = open_review_page()

    def drop_response(route):
        route.fetch()
        route.abort()

    review_page.page.route(REVIEWS_ROUTE, drop_response, times=1)
    review_page.submit_review("d")

    assert stack.list_actions(post) == [("dismissed", "ann")]


def test_while_kafka_is_paused_the_page_shows_saving_and_then_the_outcome(stack, services, open_review_page):
    first_post, second_post = stack.publish_stories(2)
    review_page = open_review_page()
    review_page.wait_until_reviewable()

    services.kafka.process.send_signal(signal.SIGSTOP)
    try:
        review_page.press_keys("d")
        expect(review_page.notice).to_contain_text("Saving")
        expect(review_page.page.locator("#status")).to_contain_text("Kafka is not responding")
        expect(review_page.selected_row).to_contain_text("Saving")
        review_page.press_keys("j", "d")
        expect(review_page.notice).to_contain_text("Not saved")
    finally:
        services.kafka.process.send_signal(signal.SIGCONT)

    expect(review_page.rows.first).to_contain_text("Dismissed by ann")
    expect(review_page.page.locator("#status")).to_contain_text("Stream healthy")
    assert stack.list_actions(first_post) == [("dismissed", "ann")]
    assert stack.list_reviews(second_post) == []
