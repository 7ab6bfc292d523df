// Reviews, skips and undos. Each either applies to what is on screen, or says why it does not.

import { sendRequest, sendUntilAnswered } from "./client.js";
import { getElement } from "./dom.js";
import { formatCountOf } from "./format.js";
import { encodeParameters } from "./links.js";
import { showError, showNotice } from "./notice.js";
import * as queueState from "./queue.js";
import { showStoryPane } from "./queue_list.js";
import { describeLabel, savingKeys } from "./queue_row.js";
import { approveReach } from "./reach_dialog.js";

// The most stories in one request, so also the most reviews that one undo retracts.
const MAX_STORIES_PER_REVIEW = 1000;

const { queue, sessionId } = queueState;

// Dispatches "review" or "undo" once one is saved.
export const reviewEvents = new EventTarget();

let isUndoing = false;

// Return the rows that a review applies to: the checked rows, or else the selected row.
export function getTargetRows() {
  const checkedRows = queueState.getCheckedRows();
  return checkedRows.length ? checkedRows : [queue.selectedRow].filter(Boolean);
}

// Return why `rows` can't be reviewed now, or null.
function findRefusal(rows) {
  if (queue.isLoading) return "the list is loading";
  if (!rows.length) return "no story is selected";
  if (!getElement("story").checkVisibility()) return "the story was not on screen";
  if (isUndoing) return "an undo is being saved";
  if (rows.some((row) => row.isSaving)) return "this story's review is being saved";
  if (queue.isSelectionGuarded) return "this story has only just appeared. Read it, then press again";
  if (rows.every((row) => row.isClosed)) return describeConflict({ cause: rows[0].story.state, by: rows[0].story.by });
  return null;
}

function describeConflict({ cause, by }) {
  return cause === "gone" ? "the story is no longer in the queue" : `${by} has already reviewed the story`;
}

// Return "post 17", followed by the number of other stories in `reviews` if there are any.
function describeReviews([firstReview, ...otherReviews]) {
  const others = otherReviews.length
    ? ` and ${formatCountOf(otherReviews.length, "other story", "other stories")}`
    : "";
  return `post ${firstReview.id}${others}`;
}

function saveChange(path, body) {
  showNotice("Saving…");
  return sendUntilAnswered(path, body, (error) => showNotice(`Saving… Retrying, because ${error.message}.`, "warning"));
}

// Apply `label` to the rows that are on screen at this call, and never to a row selected afterwards.
export async function submitReview(label) {
  const targetRows = getTargetRows();
  const refusal = findRefusal(targetRows);
  if (refusal) {
    if (queue.filters) showStoryPane();
    return showError(`Not reviewed: ${refusal}.`);
  }
  const rows = targetRows.filter((row) => !row.isClosed);
  setSaving(rows, true);
  try {
    const reviews = await saveReviews(rows, label, targetRows[0].note);
    if (!reviews.length) return;
    // The pane changes from the checked rows to the selected row.
    if (targetRows.some((row) => row.isChecked)) queueState.guardSelection();
    // A refresh during the request replaces the rows.
    const currentRows = targetRows.map((row) => queueState.findRow(row.key)).filter(Boolean);
    for (const row of currentRows) Object.assign(row, { isChecked: false, note: "" });
    if (currentRows.includes(queue.selectedRow)) queueState.advanceSelection();
    reviewEvents.dispatchEvent(new Event("review"));
  } catch (error) {
    showError(`Not saved: ${error.message}.`);
  } finally {
    setSaving(rows, false);
  }
}

function setSaving(rows, isSaving) {
  for (const { key } of rows) {
    if (isSaving) savingKeys.add(key);
    else savingKeys.delete(key);
  }
  queueState.notifyChange();
}

// Save a review of each story in `rows`, report the outcome, and return the saved reviews.
async function saveReviews(rows, label, note) {
  const keys = rows.flatMap((row) => row.includedKeys);
  if (keys.length > MAX_STORIES_PER_REVIEW) {
    throw new Error(`the rows have ${keys.length} stories, and the limit is ${MAX_STORIES_PER_REVIEW}`);
  }
  showNotice("Saving…");
  if (label === "rumor" && !(await approveReach(keys, rows[0].story.verdict))) {
    showError("Not reviewed: the confirmation was cancelled.");
    return [];
  }
  const request = {
    request_id: `${sessionId}-${queueState.createRandomId()}`,
    stories: keys,
    label,
    note: note.trim() || null,
  };
  const { reviews, skipped } = await saveChange("v1/reviews", request);
  queueState.setStoryStates(
    Object.fromEntries([
      ...reviews.map(({ story, reviewer }) => [story, { state: "reviewed", by: reviewer, label }]),
      ...skipped.map(({ story, cause, by }) => [story, { state: cause, by, label: null }]),
    ]),
  );
  if (!reviews.length) {
    showError(`Not reviewed: ${describeConflict(skipped[0])}.`);
    return [];
  }
  sessionStorage.hasReviewed = true;
  const omissions = skipped.length ? ` Left out ${skipped.length}: ${describeConflict(skipped[0])}.` : "";
  showNotice(`${describeLabel(label)} ${describeReviews(reviews)}.${omissions}`, omissions ? "warning" : "success");
  return reviews;
}

export function skipSelectedRow() {
  const row = queue.selectedRow;
  if (!row) return showError("Not skipped: no story is selected.");
  queue.skippedKeys.add(row.key);
  showNotice(`Skipped post ${row.story.verdict.id}.`);
  queueState.advanceSelection();
}

// Return the reviews of this tab's latest request that is not undone. A new tab continues from the user's latest.
async function findLatestReviews(userName) {
  const query = encodeParameters({ reviewer: userName, retracted: "false", limit: MAX_STORIES_PER_REVIEW });
  const { reviews } = await sendRequest(`v1/reviews?${query}`);
  // Colleagues may share a token, so the user name alone does not identify this tab's reviews.
  const latestReview = reviews.find(
    (review) => !sessionStorage.hasReviewed || review.request_id?.startsWith(sessionId),
  );
  if (!latestReview) throw new Error("there is nothing to undo. The History view has all reviews");
  if (!latestReview.request_id) return [latestReview];
  return reviews.filter((review) => review.request_id === latestReview.request_id);
}

export const undoLatestReview = (userName) => undoReviews(() => findLatestReviews(userName));
export const undoReview = (review) => undoReviews(() => [review]);

// Retract the reviews that `findReviews` returns, and select their story again.
async function undoReviews(findReviews) {
  if (isUndoing || savingKeys.size) return showError("Not undone: the previous change is being saved.");
  isUndoing = true;
  try {
    showNotice("Saving…");
    const reviews = await findReviews();
    await saveChange("v1/reviews/undo", { reviews: reviews.map((review) => review.event_id) });
    const isReplaced = reviews.every((review) => review.status === "replaced");
    if (queue.filters) await reopenStories(reviews.map((review) => review.story));
    showNotice(
      `Undid the review of ${describeReviews(reviews)}.${isReplaced ? " A later review still applies." : ""}`,
      "success",
    );
    reviewEvents.dispatchEvent(new Event("undo"));
  } catch (error) {
    showError(`Not undone: ${error.message}.`);
  } finally {
    isUndoing = false;
  }
}

async function reopenStories(keys) {
  const key = queue.rows.find((row) => keys.includes(row.key))?.key ?? keys.at(-1);
  // A story without a post has no row to select, and its undo is still saved.
  await queueState.openStory(key).catch(() => {});
  await queueState.syncRows();
}
