"""Signing in and out, the phone layout, and accessibility."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

DESKTOP = {"viewport": {"width": 1340, "height": 780}}
PHONE = {"viewport": {"width": 375, "height": 560}, "has_touch": True, "is_mobile": True}


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def list_serious_violations(page):
    violations = Axe().run(page).response["violations"]
    return [
        (violation["id"], [node["html"] for node in violation["nodes"]])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ]


def test_the_page_asks_for_a_token_explains_a_refusal_and_signs_out(stack, open_page):
    [post] = stack.publish_stories(1)
    page = open_page(f"{stack.base_url}#search={stack.author}")
    expect(page.get_by_label("Token")).to_be_focused()
    assert "Authorization" not in page.inner_text("body")
    assert not list_serious_violations(page)

    sign_in(page, "wröng")
    expect(page.get_by_role("alert")).to_have_text("The token was not accepted.")
    sign_in(page, "bot-token")
    expect(page.get_by_role("alert")).to_contain_text("does not have the 'review' permission")
    sign_in(page, " ann-token ")
    expect(page.locator("#story")).to_contain_text(post["text"])
    expect(page.get_by_role("banner")).to_contain_text("ann")

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert post["text"] not in page.content()
    assert page.evaluate("sessionStorage.token") is None


def test_the_api_page_asks_for_a_token_and_then_lists_the_routes_and_schemas(stack, open_page):
    page = open_page(f"{stack.base_url}docs")

    sign_in(page, "bot-token")

    expect(page.locator("#reference")).to_contain_text("POST /v1/moderate")
    expect(page.locator("#Verdict")).to_be_visible()
    assert "undefined" not in page.inner_text("#reference")
    assert not list_serious_violations(page)
    page.route("**/openapi.json", lambda route: route.abort())
    page.reload()
    expect(page.locator("#reference")).to_contain_text("The reference can't be loaded")


def test_a_phone_shows_the_buttons_only_with_their_story_and_shows_errors(stack, open_review_page):
    posts = stack.publish_stories(12)
    review_page = open_review_page(**PHONE)
    page = review_page.page
    expect(review_page.story_text).to_be_in_viewport()
    for selector in ("#confirm", "#dismiss", "#skip", "#undo", "#note", "#show-list", "#account"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    button_position = page.locator("#confirm").bounding_box()

    page.tap("#show-list")
    review_page.rows.last.scroll_into_view_if_needed()
    expect(page.locator("#confirm")).to_be_hidden()
    review_page.press_keys("c")
    expect(review_page.notice).to_have_text("Not reviewed: the story was not on screen.")
    expect(review_page.notice).to_be_in_viewport(ratio=1)
    assert page.locator("#confirm").bounding_box() == button_position
    page.tap("#show-list")
    review_page.rows.last.tap()
    expect(review_page.story_text).to_have_text(posts[-1]["text"])
    page.tap("#confirm")

    expect(review_page.notice).to_contain_text("Confirmed")
    assert [post for post in posts if stack.list_reviews(post)] == posts[-1:]
    page.tap("#show-list")
    for row_index in (1, 2):
        review_page.rows.nth(row_index).get_by_role("checkbox").tap()
    page.get_by_role("button", name="Review 2").tap()
    expect(review_page.story.locator(".text")).to_have_text([post["text"] for post in posts[1:3]])
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


@pytest.mark.parametrize(("device", "color_scheme"), [(DESKTOP, "light"), (PHONE, "dark")])
def test_no_view_has_a_serious_accessibility_violation(stack, open_review_page, device, color_scheme):
    stack.publish_stories(3)
    review_page = open_review_page(color_scheme=color_scheme, **device)
    page = review_page.page
    review_page.submit_review("d")
    review_page.wait_until_reviewable()
    assert not list_serious_violations(page)

    review_page.press_keys("/", "Escape", "?")
    assert not list_serious_violations(page)
    review_page.press_keys("Escape")
    assert not list_serious_violations(page)

    page.get_by_role("link", name="History").click()
    page.wait_for_selector("#history > li")
    assert not list_serious_violations(page)

    page.get_by_role("link", name="Try a text").click()
    page.fill("#preview-input", stack.create_text())
    expect(page.locator("#preview-result")).to_contain_text("Flagged")
    assert not list_serious_violations(page)

    page.get_by_role("link", name="Statistics").click()
    page.wait_for_selector("#backlog li")
    expect(page.get_by_role("link", name="Statistics")).to_be_in_viewport(ratio=1)
    assert not list_serious_violations(page)
