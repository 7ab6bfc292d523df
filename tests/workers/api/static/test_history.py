"""A review can be found and undone later, and outlives the posts of its story."""

from playwright.sync_api import expect

from benchmarks.harness.services import wait_until


def test_after_a_reload_a_review_is_undone_by_key_or_found_by_its_id(stack, open_review_page):
    first_post, second_post = stack.publish_stories(2)
    review_page = open_review_page()
    review_page.submit_review("c")
    review_page.submit_review("d")
    review_page.page.reload()
    expect(review_page.page.locator("#empty")).to_have_text("No unreviewed story matches.")

    review_page.press_keys("u")

    expect(review_page.story_text).to_have_text(second_post["text"])
    expect(review_page.notice).to_have_text(f"Undid the review of post {second_post['id']}.")
    review_page.search_queue(first_post["id"])
    review_page.page.locator("#search-reviews").get_by_role("button", name="Undo").click()
    expect(review_page.story_text).to_have_text(first_post["text"])
    expect(review_page.notice).to_have_text(f"Undid the review of post {first_post['id']}.")
    assert stack.list_actions(first_post) == [("confirmed", "ann"), ("retracted", "ann")]
    review_page.press_keys("u")
    expect(review_page.notice).to_contain_text("there is nothing to undo")


def test_undo_retracts_the_users_own_review_and_not_a_colleagues(stack, open_review_page):
    first_post, second_post = stack.publish_stories(2)
    review_page = open_review_page("ann")
    review_page.submit_review("d")
    stack.submit_review(first_post, "rumor", "bo")
    stack.submit_review(second_post, "rumor", "ann")  # a colleague who shares the token

    review_page.press_keys("u")

    expect(review_page.notice).to_contain_text("A later review still applies")
    assert [review.get("status") for review in stack.list_reviews(first_post)] == [
        "retracted",
        "in-force",
        None,
    ]
    assert [review["status"] for review in stack.list_reviews(second_post)] == ["in-force"]
    expect(review_page.selected_row).to_contain_text("Confirmed by bo")


def test_a_confirmation_outlives_its_post_and_lists_the_posts_that_it_flags(stack, open_review_page):
    text = stack.create_text(decision="passed")
    first_post, _ = stack.publish_posts([stack.create_post(text), stack.create_post(text)])
    review_page = open_review_page(parameters={"view": "audit"})
    page = review_page.page
    review_page.submit_review("c")

    stack.delete_posts(first_post)

    wait_until(lambda: first_post["id"] not in stack.get_post_ids(text), "the deletion")

    def publish_flagged_repost():
        [repost] = stack.publish_posts([stack.create_post(text)])
        return repost if stack.list_reviews(repost)[0].get("flagged_posts") else None

    repost = wait_until(publish_flagged_repost, "the review to flag a repost")
    review_page.press_keys("h")
    entry = page.locator("#history > li").filter(has_text=text)
    expect(entry).to_contain_text("In force")
    entry.get_by_role("button", name="flagged").click()
    expect(page.locator("#posts")).to_contain_text(repost["id"])


def test_the_history_pages_filters_and_undoes_any_review(stack, open_review_page):
    posts = [stack.create_post(stack.create_phrase()) for _ in range(52)]
    stack.submit_review(posts[0], "rumor", "bo", note=stack.author)
    for post in posts[1:]:
        stack.submit_review(post, "non-rumor", "ann", note=stack.author)
    page = open_review_page(parameters={"view": "history"}).page
    entries = page.locator("#history > li")
    expect(entries).to_have_count(50)

    page.get_by_role("button", name="Older").click()
    expect(entries).to_contain_text([posts[1]["id"], posts[0]["id"]])
    page.get_by_label("Action").select_option("confirmed")
    expect(entries).to_have_count(1)
    entries.get_by_role("button", name="Undo").click()

    expect(entries).to_contain_text("Undone")
    assert stack.list_actions(posts[0]) == [("confirmed", "bo"), ("retracted", "ann")]
    page.get_by_label("Reviewer").fill("ann")
    expect(page.locator("#history-empty")).to_be_visible()
    page.get_by_label("Reviewer").fill("bo")
    expect(entries).to_have_count(1)
    page.get_by_label("To", exact=True).fill("2020-01-01")
    expect(page.locator("#history-empty")).to_be_visible()
