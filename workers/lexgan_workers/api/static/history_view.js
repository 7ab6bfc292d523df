// The History view: every review and undo, newest first.

import { sendRequest } from "./client.js";
import { getElement, updateChildren } from "./dom.js";
import { readFilters, watchFilters, writeFilters } from "./filter_form.js";
import { encodeParameters, replaceUrlParameters } from "./links.js";
import { reviewEvents } from "./review_actions.js";
import { renderReviewCard } from "./review_card.js";

const form = getElement("history-filters");
const list = getElement("history");

let pageCursors = [null]; // of each page up to the current one
let nextCursor = null;
let latestLoadId = 0;

export function showHistory(filters) {
  writeFilters(form, filters);
  list.replaceChildren();
  loadPage([null]);
}

// Return the start of the local day that is `dayCount` days after `date`, in RFC 3339.
function getStartOfDay(date, dayCount) {
  const time = new Date(`${date}T00:00`);
  time.setDate(time.getDate() + dayCount);
  return time.toJSON();
}

async function loadPage(cursors) {
  const loadId = ++latestLoadId;
  const { since, until, ...filters } = readFilters(form);
  const timeRange = { since: since && getStartOfDay(since, 0), until: until && getStartOfDay(until, 1) };
  const query = encodeParameters({ ...filters, ...timeRange, cursor: cursors.at(-1) });
  list.ariaBusy = true;
  const { reviews = [], next = null, error } = await sendRequest(`v1/reviews?${query}`).catch((error) => ({ error }));
  if (loadId !== latestLoadId) return;
  if (cursors !== pageCursors) getElement("history-view").scrollTop = 0;
  pageCursors = cursors;
  nextCursor = next;
  list.ariaBusy = false;
  updateChildren(list, ...reviews.map((review) => renderReviewCard(review, "history")));
  const emptyMessage = error ? `The history can't be loaded: ${error.message}.` : "No review matches.";
  Object.assign(getElement("history-empty"), { hidden: reviews.length > 0, textContent: emptyMessage });
  getElement("newer-reviews").disabled = cursors.length === 1;
  getElement("older-reviews").disabled = next === null;
}

export function refreshHistory() {
  if (!getElement("history-view").hidden) loadPage(pageCursors);
}

function applyFilters() {
  replaceUrlParameters({ view: "history", ...readFilters(form) });
  loadPage([null]);
}

watchFilters(form, () => (list.ariaBusy = true), applyFilters);
for (const eventType of ["review", "undo"]) reviewEvents.addEventListener(eventType, refreshHistory);
getElement("newer-reviews").onclick = () => loadPage(pageCursors.slice(0, -1));
getElement("older-reviews").onclick = () => loadPage([...pageCursors, nextCursor]);
