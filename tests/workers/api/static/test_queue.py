"""The list: it holds still, pages, filters and searches, and each row shows its source."""

import msgspec
import pytest
from playwright.sync_api import expect

from benchmarks.harness.services import wait_until
from lexgan import Claim
from lexgan_workers.commands.claims import publish_claims

HTML_TEXT = "🌊🌊 <img src=x onerror=alert(1)> <b>dam</b>"


def test_the_list_holds_still_under_new_stories_until_it_is_refreshed(stack, open_review_page):
    top_post, _ = stack.publish_stories(2)
    review_page = open_review_page()
    expect(review_page.story_text).to_have_text(top_post["text"])
    position = review_page.selected_row.bounding_box()

    # Each new story has five posts, so it outranks the first two.
    new_texts = [stack.create_text() for _ in range(55)]
    stack.publish_posts([stack.create_post(text) for text in new_texts for _ in range(5)])

    expect(review_page.page.locator("#refresh")).to_have_text("55 new")
    assert review_page.rows.count() == 2
    assert review_page.selected_row.bounding_box() == position
    review_page.submit_review("d")
    assert stack.list_actions(top_post) == [("dismissed", "ann")]
    expect(review_page.rows.first).to_contain_text("Dismissed by ann")

    review_page.press_keys("r")
    expect(review_page.page.locator("#list-summary")).to_have_text("1–50 of 56 rows")
    first_page_texts = review_page.rows.locator(".text").all_inner_texts()
    review_page.rows.last.click()
    review_page.press_keys("x", "j")
    expect(review_page.notice).to_contain_text("uncheck the checked rows before leaving this page")
    review_page.press_keys("Escape", "j")
    expect(review_page.rows).to_have_count(6)
    assert set(new_texts) < {*first_page_texts, *review_page.rows.locator(".text").all_inner_texts()}
    review_page.page.get_by_label("Previous page").click()
    expect(review_page.rows.locator(".text")).to_have_text(first_page_texts)


def test_an_empty_list_shows_a_new_post_with_its_source_and_all_markup_stays_text(stack, open_review_page):
    review_page = open_review_page()
    page = review_page.page
    expect(page.locator("#empty")).to_have_text("No unreviewed story matches.")
    post = stack.create_post(
        stack.create_text(HTML_TEXT),
        id="<i>7</i>",
        author=f"<u>{stack.author}</u>",
        created_at="2027-01-04T12:00:00Z",
        url="https://social.example/7",
        lang="<s>fr</s>",
    )

    stack.publish_posts([post])

    expect(review_page.story_text).to_have_text(post["text"])
    for element in (review_page.selected_row, review_page.story):
        for expected_text in (post["author"], post["id"], post["lang"], "Jan 2027", "Rumor score"):
            expect(element).to_contain_text(expected_text)
        expect(element.get_by_role("link")).to_have_attribute("href", post["url"])
    [verdict] = stack.moderator.moderate([post["text"]])
    highlighted_words = review_page.story_text.locator("mark").all_inner_texts()
    assert sorted(highlighted_words) == sorted(token.text for token in verdict.tokens)
    assert "token" not in page.url
    page.fill("#note", HTML_TEXT)
    review_page.press_keys("Enter")
    review_page.submit_review("d")
    review_page.press_keys("h")
    expect(page.locator("#history > li").first.locator(".note")).to_have_text(HTML_TEXT)
    assert page.locator("body").locator("img, b, i, u, s").count() == 0


def test_only_a_web_address_becomes_a_link(stack, open_review_page):
    [verdict] = stack.moderator.moderate([stack.create_text()])
    anomalous_verdict = msgspec.structs.replace(
        verdict, decision="anomalous", rumor_score=None, author=stack.author, url="javascript:alert(1)"
    )
    stack.topic_client.write_records(
        [msgspec.json.encode(anomalous_verdict)], topic=stack.settings.anomalous_topic
    )

    review_page = open_review_page(parameters={"view": "anomalous"})

    expect(review_page.selected_row).to_contain_text("Anomaly score")
    expect(review_page.story).to_contain_text("javascript:alert(1)")
    assert review_page.page.locator("#queue a, #story a").count() == 0


def test_a_claim_is_cited_filtered_by_and_lists_its_posts(stack, open_review_page):
    claims = [
        Claim("a", "Wind turbines cause miscarriages.", url="https://checks.example/wind", rating="False"),
        Claim("b", "Singer Mara Quill has <b>died</b> in a car crash.", url="javascript:alert(1)"),
    ]
    texts = [
        "living next to wind turbines is causing miscarriages",
        "Singer Mara Quill has died in a car crash",
    ]
    publish_claims(stack.settings, claims)

    def is_cited_by_stream():
        post = stack.create_post(texts[0], author="probe")
        stack.write_posts([post])
        _, verdict = wait_until(lambda: get_verdict(post), "the verdict")
        return "claim" in verdict

    def get_verdict(post):
        response = stack.send_request(f"/v1/verdicts/{post['id']}")
        return response if response[0] == 200 else None

    wait_until(is_cited_by_stream, "the claims to apply")
    posts = stack.publish_posts([*map(stack.create_post, texts), stack.create_post()])
    review_page = open_review_page()
    page = review_page.page
    expect(review_page.rows).to_have_count(3)

    page.get_by_label("Reason for the flag").select_option("claim")

    expect(review_page.rows).to_have_count(2)
    review_page.rows.filter(has_text="turbines").click()
    expect(review_page.story.get_by_role("link")).to_have_attribute("href", claims[0].url)
    review_page.rows.filter(has_text="Quill").click()
    expect(review_page.story).to_contain_text(claims[1].text)
    assert review_page.story.get_by_role("link").count() == 0
    page.get_by_role("button", name="Posts that this claim has flagged").click()
    expect(page.locator("#posts > li")).to_contain_text([posts[1]["id"]])


def test_search_finds_a_repost_by_id_author_or_link_and_ignores_accents(stack, open_review_page):
    text = stack.create_text("Montréal")
    link = "https://social.example/@kim/114?s=20"
    repost = stack.create_post(f"RT @first: {text}", author="Kim_Reposter", url=link, platform="mastodon")
    # Verdicts are partitioned by post id, so those of one batch can arrive in any order.
    stack.publish_posts([stack.create_post(text), stack.create_post()])
    stack.publish_posts([repost])
    review_page = open_review_page()

    for query in (repost["id"], "kim_reposter", link, "montreal"):
        review_page.search_queue(query)
        assert review_page.rows.locator(".text").all_inner_texts() == [text], query
        expect(review_page.story).to_contain_text("Kim_Reposter")

    review_page.search_queue(stack.author)
    expect(review_page.rows).to_have_count(2)
    review_page.page.fill("#platform", "mastodon")
    review_page.search_queue("")
    expect(review_page.rows.locator(".text")).to_have_text([text])


def test_deletions_and_repeated_deliveries_leave_the_right_count(stack, open_review_page):
    text = stack.create_text()
    stack.publish_posts([stack.create_post(text) for _ in range(200)])
    posts = [stack.create_post(text, id=post_id) for post_id in stack.get_post_ids(text)]
    review_page = open_review_page()
    expect(review_page.selected_row).to_contain_text("200 posts")

    stack.publish_posts([*posts[10:20], stack.create_post()])
    stack.delete_posts(posts[0], *posts[-3:])

    expect(review_page.selected_row).to_contain_text("196 posts")
    expect(review_page.selected_row).to_contain_text(posts[1]["id"])
    expect(review_page.page.locator("main")).not_to_contain_text(posts[0]["id"])
    review_page.page.get_by_role("button", name="All 196 posts").click()
    review_page.page.get_by_role("button", name="Show more").click()
    expect(review_page.page.locator("#posts > li")).to_have_count(100)


def test_a_failure_to_load_a_storys_posts_is_shown_and_retried(stack, open_review_page):
    text = stack.create_text()
    posts = stack.publish_posts([stack.create_post(text) for _ in range(2)])
    review_page = open_review_page(parameters={"view": "anomalous"})
    page = review_page.page
    page.route("**/v1/stories/*", lambda route: route.abort())
    page.route("**/v1/reviews?*", lambda route: route.abort())

    page.goto(f"{stack.base_url}#search={stack.author}")

    expect(review_page.story).to_contain_text("can't be loaded: the server did not respond")
    expect(page.locator("#search-reviews")).to_contain_text("The reviews can't be searched")
    page.unroute_all()
    expect(review_page.story.locator(".error")).to_have_count(0)
    for post in posts:
        expect(review_page.story).to_contain_text(post["id"])


@pytest.mark.parametrize("change", ["deletion", "harmless edit"])
def test_a_selected_post_that_is_removed_loses_its_text_and_refuses_a_review(stack, open_review_page, change):
    first_post, second_post = stack.publish_stories(2)
    review_page = open_review_page()
    expect(review_page.story_text).to_have_text(first_post["text"])

    if change == "deletion":
        stack.delete_posts(first_post)
    else:
        stack.write_posts([first_post | {"text": stack.create_text(decision="passed")}])

    expect(review_page.selected_row).to_contain_text("Removed")
    expect(review_page.page.locator("main")).not_to_contain_text(first_post["text"])
    review_page.press_keys("d")
    expect(review_page.notice).to_have_text("Not reviewed: the story is no longer in the queue.")
    assert stack.list_reviews(first_post) == stack.list_reviews(second_post) == []


def test_a_passed_post_is_reviewed_in_the_audit_view(stack, open_review_page):
    [post] = stack.publish_posts([stack.create_post(stack.create_text(decision="passed"))])

    review_page = open_review_page(parameters={"view": "audit"})

    expect(review_page.story).to_contain_text("Passed")
    review_page.submit_review("c")
    [review] = stack.list_reviews(post)
    assert (review["action"], review["view"]) == ("confirmed", "audit")


def test_a_spreading_story_opens_for_review_from_the_statistics_page(stack, open_page):
    text = stack.create_text(decision="passed")
    stack.write_posts([stack.create_post(text) for _ in range(400)])
    page = open_page(f"{stack.base_url}#token=ann-token")

    page.get_by_role("link", name="Statistics").click()
    page.get_by_role("listitem").filter(has_text=text).get_by_role("link", name="Review").click()

    expect(page.locator("#story .lead-text .text")).to_have_text(text)
    page.click("#dismiss")
    expect(page.locator("#notice")).to_contain_text("Dismissed")
    assert stack.list_actions({"text": text}) == [("dismissed", "ann")]
