// The views of the queue: connects its filters and buttons to its state, and renders each change.

import { sendRequest } from "./client.js";
import { createElement, createErrorMessage, getElement, updateChildren } from "./dom.js";
import { readFilters, watchFilters, writeFilters } from "./filter_form.js";
import { buildViewUrl, encodeParameters, replaceUrlParameters } from "./links.js";
import { showError } from "./notice.js";
import { showClaimPosts } from "./posts_dialog.js";
import { notifyChange, openStory, queue, queueEvents, refreshRows, setFilters, turnPage } from "./queue.js";
import { renderList, showPane, showStoryPane } from "./queue_list.js";
import { prefetchReach } from "./reach_dialog.js";
import { getTargetRows, reviewEvents, skipSelectedRow, submitReview } from "./review_actions.js";
import { renderReviewCard } from "./review_card.js";
import { renderStoryPane } from "./story_pane.js";

const MAX_SEARCHED_REVIEWS = 5;

const form = getElement("queue-filters");

// Show `view`. The URL parameter `story` is a story key to select, and `claim` a claim whose posts to list.
export async function showQueue(view, { story, claim, ...filters }) {
  writeFilters(form, filters);
  form.elements.reason.hidden = view !== "flagged";
  if (claim) showClaimPosts(claim);
  await applyFilters(view);
  if (!story) return;
  showPane("story");
  await openStory(story).catch((error) => showError(`The story can't be opened: ${error.message}.`));
}

function applyFilters(view) {
  const filters = { view, ...readFilters(form) };
  replaceUrlParameters(filters);
  const loading = setFilters(filters);
  listMatchingReviews();
  return loading;
}

// A reviewed story is not in the queue, so a search also lists the matching reviews.
async function listMatchingReviews() {
  const { filters } = queue;
  const search = filters?.search;
  const path = `v1/reviews?${encodeParameters({ search, retracted: "false", limit: MAX_SEARCHED_REVIEWS })}`;
  const { reviews = [], error } = search ? await sendRequest(path).catch((error) => ({ error })) : {};
  if (filters !== queue.filters) return;
  const historyLink = createElement("a", { href: buildViewUrl("history", { search }) }, "Already reviewed");
  const cards = reviews.map((review) => renderReviewCard(review, "search"));
  const children = [createElement("h2", {}, historyLink), createElement("ol", {}, ...cards)];
  const errorMessage = error && createErrorMessage(`The reviews can't be searched: ${error.message}.`);
  updateChildren(getElement("search-reviews"), errorMessage, ...(cards.length ? children : []));
}

function markLoading() {
  queue.isLoading = true;
  notifyChange();
}

queueEvents.addEventListener("change", () => {
  if (!queue.filters) return;
  renderList();
  renderStoryPane();
  prefetchReach(queue.selectedRow?.includedKeys ?? []);
});
reviewEvents.addEventListener("undo", listMatchingReviews);
watchFilters(form, markLoading, () => applyFilters(queue.filters.view));
getElement("note").oninput = ({ target }) => getTargetRows().forEach((row) => (row.note = target.value));
getElement("confirm").onclick = () => submitReview("rumor");
getElement("dismiss").onclick = () => submitReview("non-rumor");
getElement("skip").onclick = skipSelectedRow;
getElement("refresh").onclick = refreshRows;
getElement("previous-page").onclick = () => turnPage(-1);
getElement("next-page").onclick = () => turnPage(1);
getElement("show-checked").onclick = showStoryPane;
getElement("show-list").onclick = () => showPane("list");
