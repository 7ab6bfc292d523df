// Renders one entry of the history, with its Undo button.

import { createButton, createElement, createInlineList } from "./dom.js";
import { formatCountOf, renderTime } from "./format.js";
import { buildStoryUrl } from "./links.js";
import { showReviewPosts } from "./posts_dialog.js";
import { undoReview } from "./review_actions.js";
import { renderText } from "./verdict.js";

const ACTION_NAMES = { confirmed: "Confirmed", dismissed: "Dismissed", retracted: "Undone" };
const STATUS_NAMES = { "in-force": "In force", replaced: "Replaced", retracted: "Undone", expired: "Expired" };

// `listName` makes the ids unique. In the "story" list, the story's text and link are omitted.
export function renderReviewCard(review, listName) {
  const { event_id: eventId, status, flagged_posts: flaggedPostCount } = review;
  const showsStory = listName !== "story";
  const id = `${listName}-review-${eventId}`;
  const title = createElement(
    "p",
    {},
    createElement("strong", {}, ACTION_NAMES[review.action]),
    " by ",
    createElement("bdi", {}, review.reviewer),
    " ",
    status &&
      createElement(
        "span",
        { className: `badge ${status === "in-force" ? "success" : "muted"}` },
        STATUS_NAMES[status],
      ),
  );
  const undoButton =
    status && status !== "retracted" && createButton("Undo", () => undoReview(review), { id: `undo-${id}` });
  const flaggedLabel = `flagged ${formatCountOf(flaggedPostCount ?? 0, "post")}`;
  const missingText = createElement("p", { className: "muted" }, "The story's text is no longer in the queue.");
  return createElement(
    "li",
    { id, className: "card review" },
    createElement("div", { className: "heading" }, title, undoButton),
    showsStory && (review.text ? renderText(review.text) : missingText),
    review.note && createElement("p", { className: "text note", dir: "auto" }, review.note),
    createInlineList(
      renderTime(review.at),
      `post ${review.id}`,
      review.model && `model ${review.model}`,
      showsStory && review.text && createElement("a", { href: buildStoryUrl(review) }, "open the story"),
      flaggedPostCount > 0 && createButton(flaggedLabel, () => showReviewPosts(eventId), { className: "link" }),
    ),
  );
}
