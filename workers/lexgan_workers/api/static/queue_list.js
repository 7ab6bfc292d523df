// Renders the list of rows, its heading and its paging buttons.

import { createCheckbox, createElement, createInlineList, getElement, updateChildren } from "./dom.js";
import { formatCount, formatCountOf } from "./format.js";
import { findRow, getCheckedRows, guardSelection, notifyChange, queue, selectRow } from "./queue.js";
import { listScores, renderSource, renderText } from "./verdict.js";

const MAX_ROW_TEXT_LENGTH = 400;

let revealedRow = null;
let renderedStates = []; // the result of `serializeRowState` for each item of the list

export function renderList() {
  const list = getElement("queue");
  list.ariaBusy = queue.isLoading;
  const states = queue.rows.map(serializeRowState);
  const isUnchanged = (index) => states[index] === renderedStates[index];
  updateChildren(list, ...queue.rows.map((row, index) => (isUnchanged(index) ? list.children[index] : renderRow(row))));
  renderedStates = states;
  Object.assign(getElement("empty"), { hidden: queue.rows.length > 0, textContent: describeEmptyList() });
  renderHeading();
  if (revealedRow !== queue.selectedRow) revealSelectedRow();
}

export function describeEmptyList() {
  if (queue.loadError) return `The queue can't be loaded: ${queue.loadError.message}.`;
  if (!queue.snapshot) return "Loading…";
  if (queue.totalRowCount) return "Colleagues have the remaining stories open.";
  const { search, reason, platform } = queue.filters;
  return search || reason || platform ? "No unreviewed story matches." : "No stories await review in this view.";
}

// On a phone, show either the "list" or the "story". A wider screen shows both.
export function showPane(paneName) {
  getElement("queue-view").dataset.pane = paneName;
  revealSelectedRow();
}

// On a phone, the second tap or key press of a double one would review a story that has only just appeared.
export function showStoryPane() {
  if (!getElement("story").checkVisibility()) guardSelection();
  showPane("story");
  notifyChange();
}

export function toggleRow(row) {
  row.isChecked = !row.isChecked && !row.isClosed;
  notifyChange();
}

export function renderStateBadge(row) {
  const text = row.describeState() ?? (queue.skippedKeys.has(row.key) && "Skipped");
  const className = row.isClosed || row.isAvailable ? "badge" : "badge warning";
  return text && createElement("span", { className }, text);
}

function revealSelectedRow() {
  revealedRow = queue.selectedRow;
  getElement("queue").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
}

function renderHeading() {
  const { newRowCount, nextOffset, pageOffsets, totalRowCount } = queue;
  const hasSeveralPages = pageOffsets.length > 1 || nextOffset !== null;
  const range = `${formatCount(pageOffsets.at(-1) + 1)}–${formatCount(nextOffset ?? totalRowCount)} of `;
  const summary = `${hasSeveralPages ? range : ""}${formatCountOf(totalRowCount, "row")}`;
  const newRowText = newRowCount ? `${formatCount(newRowCount)} new` : "";
  getElement("list-summary").textContent = summary;
  getElement("show-list").textContent = [`‹ List of ${formatCount(totalRowCount)}`, newRowText]
    .filter(Boolean)
    .join(" · ");
  Object.assign(getElement("refresh"), { textContent: newRowText || "Refresh", className: newRowText && "primary" });
  const checkedCount = getCheckedRows().length;
  Object.assign(getElement("show-checked"), { textContent: `Review ${checkedCount}`, hidden: !checkedCount });
  getElement("previous-page").disabled = pageOffsets.length === 1;
  getElement("next-page").disabled = nextOffset === null;
}

function handleRowClick(key, event) {
  if (event.target.closest("a, label")) return;
  selectRow(findRow(key));
  showStoryPane();
}

// Return everything that `renderRow` depends on, as a string.
function serializeRowState(row) {
  const flags = [row === queue.selectedRow, row.isChecked, row.isSaving, queue.skippedKeys.has(row.key)];
  return JSON.stringify([row.story, flags, row.postCount, row.openRewordings.length]);
}

function renderRow(row) {
  const { key } = row;
  const properties = {
    id: `story-${key}`,
    className: row.isClosed ? "closed" : "",
    ariaCurrent: row === queue.selectedRow,
    onclick: (event) => handleRowClick(key, event),
  };
  const checkbox = createCheckbox(`check-${key}`, "Review with other rows", row.isChecked, () =>
    toggleRow(findRow(key)),
  );
  checkbox.control.disabled = row.isClosed && !row.isChecked;
  return createElement("li", properties, checkbox, ...renderRowContent(row));
}

function renderRowContent(row) {
  if (row.isGone) return [createInlineList(renderStateBadge(row)), renderText("This story is no longer in the queue.")];
  const { verdict } = row.story;
  const [[scoreLabel, score]] = listScores(verdict);
  const summary = createInlineList(
    renderStateBadge(row),
    verdict.reason === "review" ? "Matches a review" : `${scoreLabel} ${score.toFixed(2)}`,
    formatCountOf(row.postCount, "post"),
    row.openRewordings.length > 0 && formatCountOf(row.openRewordings.length, "rewording"),
  );
  return [summary, renderText(verdict.text.slice(0, MAX_ROW_TEXT_LENGTH)), renderSource(verdict)];
}
