// Renders what a review would apply to: the checked rows, or else the selected row in detail.

import { sleep } from "./client.js";
import {
  createButton,
  createCheckbox,
  createElement,
  createErrorMessage,
  createInlineList,
  getElement,
  updateChildren,
} from "./dom.js";
import { formatCount, formatCountOf } from "./format.js";
import { showClaimPosts, showStoryPosts } from "./posts_dialog.js";
import { fetchStory, getCheckedRows, notifyChange, queue } from "./queue.js";
import { describeEmptyList, renderStateBadge } from "./queue_list.js";
import { getTargetRows } from "./review_actions.js";
import { renderReviewCard } from "./review_card.js";
import {
  renderExplanation,
  renderHighlightedText,
  renderLegend,
  renderMetadata,
  renderPost,
  renderText,
} from "./verdict.js";

const SHOWN_POST_COUNT = 6;
const EMPTY_DETAILS = { posts: [], reviews: [], error: null };
const RETRY_DELAY_MS = 1000;

// The response of GET /v1/stories for the row on screen, and the state of the story when it was requested.
let details = { ...EMPTY_DETAILS, row: null, storyState: "" };

export function renderStoryPane() {
  const { selectedRow } = queue;
  const checkedRows = getCheckedRows();
  const targetRows = getTargetRows();
  if (details.row !== selectedRow && !checkedRows.length) getElement("story").scrollTop = 0;
  loadDetails(selectedRow);
  updateChildren(
    getElement("story"),
    ...(checkedRows.length ? renderCheckedRows(checkedRows) : renderStory(selectedRow)),
  );
  const note = targetRows[0]?.note ?? "";
  if (getElement("note").value !== note) getElement("note").value = note;
  const canReview =
    targetRows.some((row) => !row.isClosed && !row.isSaving) && !queue.isSelectionGuarded && !queue.isLoading;
  // Unlike a disabled button, these still receive clicks, and say why they refuse them.
  getElement("confirm").ariaDisabled = getElement("dismiss").ariaDisabled = !canReview;
}

export function uncheckAllRows() {
  for (const row of queue.rows) row.isChecked = false;
  notifyChange();
}

async function loadDetails(row) {
  const { posts, id, state, by } = row?.story ?? {};
  const storyState = JSON.stringify([posts, id ?? row?.story.verdict.id, state, by ?? null]);
  if (details.row === row && details.storyState === storyState) return;
  const request = { ...(details.row === row ? details : EMPTY_DETAILS), row, storyState };
  details = request;
  if (!row) return;
  while (details === request) {
    const response = await fetchStory(row.key, SHOWN_POST_COUNT).catch((error) => ({ error }));
    Object.assign(request, EMPTY_DETAILS, response);
    if (details === request) notifyChange();
    if (!response.error || response.error.isClientError) return;
    await sleep(RETRY_DELAY_MS);
  }
}

function renderSection(title, ...children) {
  return createElement("section", {}, createElement("h3", {}, title), ...children);
}

function renderCheckedRows(rows) {
  const items = rows.map((row) => {
    if (row.isGone) return createElement("li", { className: "card" }, renderStateBadge(row));
    const summary = createInlineList(renderStateBadge(row), formatCountOf(row.postCount, "post"));
    return createElement(
      "li",
      { className: "card" },
      renderHighlightedText(row.story.verdict),
      summary,
      renderRewordings(row),
    );
  });
  const heading = createElement("h2", {}, `A review applies to the ${formatCountOf(rows.length, "checked row")}`);
  return [
    createElement(
      "div",
      { className: "heading" },
      heading,
      createButton("Uncheck all", uncheckAllRows, { id: "uncheck-all" }),
    ),
    createElement("ul", {}, ...items),
  ];
}

function renderStory(row) {
  if (!row) return [createElement("p", { className: "empty" }, describeEmptyList())];
  const heading = createElement("h2", {}, row.isGone ? "Story" : describeRow(row));
  const headingLine = createElement("div", { className: "heading" }, heading, renderStateBadge(row));
  if (row.isGone) {
    const message = "This story is no longer in the queue: its posts were deleted, edited or evicted.";
    return [headingLine, createElement("p", { className: "empty" }, message)];
  }
  const { verdict } = row.story;
  const reviewList = createElement("ol", {}, ...details.reviews.map((review) => renderReviewCard(review, "story")));
  return [
    headingLine,
    createElement("div", { className: "card lead-text" }, renderHighlightedText(verdict), renderLegend(verdict)),
    createElement(
      "div",
      { className: "columns" },
      renderSection("Verdict", renderExplanation(verdict), verdict.claim && renderClaimButton(verdict.claim)),
      renderSection("Source", renderMetadata(verdict)),
    ),
    renderRewordings(row),
    details.error && createErrorMessage(`The other posts and the reviews can't be loaded: ${details.error.message}.`),
    renderOtherPosts(row),
    details.reviews.length > 0 && renderSection("Reviews", reviewList),
  ];
}

function describeRow({ story, includedKeys }) {
  const rewordingCount = includedKeys.length - 1;
  const rewordings = rewordingCount ? `, with ${formatCountOf(rewordingCount, "rewording")}` : "";
  return `Story of ${formatCountOf(story.posts, "post")}${rewordings}`;
}

function renderClaimButton({ id }) {
  const properties = { id: `claim-posts-${id}`, className: "link" };
  return createButton("Posts that this claim has flagged", () => showClaimPosts(id), properties);
}

function renderRewordings(row) {
  if (!row.openRewordings.length) return null;
  const items = row.openRewordings.map(({ key, verdict, posts, isExcluded }) => {
    const checkbox = createCheckbox(`include-${key}`, "Include this rewording", !isExcluded, () =>
      toggleRewording(key),
    );
    checkbox.control.disabled = row.isClosed;
    const summary = createInlineList(formatCountOf(posts, "post"), `id ${verdict.id}`);
    return createElement("li", {}, checkbox, renderText(verdict.text), summary);
  });
  const title = `Rewordings: ${formatCount(row.includedKeys.length - 1)} of ${formatCount(items.length)} included in the review`;
  return renderSection(
    row.isClosed ? "Unreviewed rewordings" : title,
    createElement("ul", { className: "post-list rewordings" }, ...items),
  );
}

function toggleRewording(key) {
  const story = queue.rows.flatMap((row) => row.rewordings).find((rewording) => rewording.key === key);
  story.isExcluded = !story.isExcluded;
  notifyChange();
}

function renderOtherPosts({ key, story, searchMatch }) {
  const postsById = new Map([searchMatch, ...details.posts].filter(Boolean).map((post) => [post.id, post]));
  postsById.delete(story.verdict.id);
  if (!postsById.size) return null;
  const buttonLabel = `All ${formatCountOf(story.posts, "post")}`;
  return renderSection(
    "Other posts",
    createElement("ul", { className: "post-list" }, ...postsById.values().map(renderPost)),
    story.posts > SHOWN_POST_COUNT &&
      createButton(buttonLabel, () => showStoryPosts(key), { id: `posts-${key}`, className: "link" }),
  );
}
