// The review page: shows the view that the URL names, and binds the keys.

import { getElement } from "./dom.js";
import { refreshHistory, showHistory } from "./history_view.js";
import { bindKeys } from "./keyboard.js";
import { buildViewUrl, readUrlParameters } from "./links.js";
import { startPolling } from "./polling.js";
import { updatePreview } from "./preview_view.js";
import { moveSelection, queue, refreshRows, setFilters } from "./queue.js";
import { showPane, toggleRow } from "./queue_list.js";
import { showQueue } from "./queue_view.js";
import { skipSelectedRow, submitReview, undoLatestReview } from "./review_actions.js";
import { markCurrentLink, startPage } from "./shell.js";
import { uncheckAllRows } from "./story_pane.js";

const QUEUE_VIEWS = ["flagged", "anomalous", "audit"];
const OTHER_VIEWS = { history: showHistory, preview: updatePreview };

function showViewFromUrl() {
  const { view: requestedView, ...parameters } = readUrlParameters();
  const view = [...QUEUE_VIEWS, ...Object.keys(OTHER_VIEWS)].includes(requestedView) ? requestedView : "flagged";
  const sectionId = `${QUEUE_VIEWS.includes(view) ? "queue" : view}-view`;
  for (const section of document.querySelectorAll("main > section")) section.hidden = section.id !== sectionId;
  markCurrentLink(view);
  if (QUEUE_VIEWS.includes(view)) return showQueue(view, parameters);
  setFilters(null);
  OTHER_VIEWS[view](parameters);
}

function openNextQueueView() {
  const viewIndex = QUEUE_VIEWS.indexOf(queue.filters?.view);
  location.assign(buildViewUrl(QUEUE_VIEWS[(viewIndex + 1) % QUEUE_VIEWS.length]));
}

function focusSearch() {
  if (queue.filters) showPane("list");
  getElement(queue.filters ? "search" : "history-search").select();
}

const showHelp = () => getElement("help-dialog").showModal();

const userName = await startPage("flagged");
bindKeys({
  c: () => submitReview("rumor"),
  d: () => submitReview("non-rumor"),
  u: () => undoLatestReview(userName),
  s: skipSelectedRow,
  j: () => moveSelection(1),
  k: () => moveSelection(-1),
  arrowdown: () => moveSelection(1),
  arrowup: () => moveSelection(-1),
  x: () => queue.selectedRow && toggleRow(queue.selectedRow),
  escape: uncheckAllRows,
  n: () => getElement("note").focus(),
  r: () => (queue.filters ? refreshRows() : refreshHistory()),
  v: openNextQueueView,
  h: () => location.assign(buildViewUrl("history")),
  "/": focusSearch,
  "?": showHelp,
});
getElement("undo").onclick = () => undoLatestReview(userName);
getElement("show-help").onclick = showHelp;
addEventListener("hashchange", showViewFromUrl);
showViewFromUrl();
startPolling();
