// The page of the queue that this tab shows, and its selection.
// Only the user's actions change the rows or the selection. Synchronising updates each row in place.

import { sendRequest } from "./client.js";
import { showError } from "./notice.js";
import { QueueRow } from "./queue_row.js";

const SYNC_TIMEOUT_MS = 5000;
const MAX_SYNCED_STORIES = 1000;
// A key pressed this soon after an asynchronous selection change was meant for the previous story.
const SELECTION_GUARD_MS = 350;

export const createRandomId = () => crypto.getRandomValues(new Uint8Array(12)).toHex();
export const sessionId = (sessionStorage.sessionId ??= createRandomId());

// Dispatches "change" after each change to `queue`.
export const queueEvents = new EventTarget();
export const queue = {
  filters: null, // view, search, reason and platform; null while another section is shown
  rows: [],
  selectedRow: null,
  skippedKeys: new Set(),
  isLoading: false,
  isSelectionGuarded: false,
  isIdle: false,
  snapshot: null,
  pageOffsets: [0], // of each page up to the current one
  nextOffset: null,
  totalRowCount: 0,
  newRowCount: 0,
  pendingCounts: {},
  evictedCount: 0,
  loadError: null,
  syncError: null,
};

export const findRow = (key) => queue.rows.find((row) => row.key === key);
export const getCheckedRows = () => queue.rows.filter((row) => row.isChecked);

let hasPendingChange = false;

// The changes of one task share an event, because each event renders the list.
export function notifyChange() {
  if (hasPendingChange) return;
  hasPendingChange = true;
  queueMicrotask(() => {
    hasPendingChange = false;
    queueEvents.dispatchEvent(new Event("change"));
  });
}

let guardTimer;

export function selectRow(row, { isAsynchronous = false } = {}) {
  const hasOtherStories = queue.selectedRow?.includedKeys.join() !== row?.includedKeys.join();
  if (isAsynchronous && queue.selectedRow && hasOtherStories) guardSelection();
  queue.selectedRow = row ?? null;
  notifyChange();
  syncRows();
}

export function guardSelection() {
  queue.isSelectionGuarded = true;
  clearTimeout(guardTimer);
  guardTimer = setTimeout(() => {
    queue.isSelectionGuarded = false;
    notifyChange();
  }, SELECTION_GUARD_MS);
}

// Select the row at `step` (1 or -1) from the selected one, on the adjacent page if necessary.
export function moveSelection(step) {
  const row = queue.rows[queue.rows.indexOf(queue.selectedRow) + step];
  if (row) selectRow(row);
  else turnPage(step, step > 0 ? 0 : -1);
}

// Select the next row that is available and not skipped. Past the last row, load the next page or refresh.
export async function advanceSelection() {
  const originRow = queue.selectedRow;
  for (const row of queue.rows.slice(queue.rows.indexOf(originRow) + 1)) {
    if (!isUnvisited(row)) continue;
    selectRow(row, { isAsynchronous: true });
    await syncRows();
    // Leave a row that a colleague has taken meanwhile, unless the user may already be reading it.
    if (row.isAvailable || row !== queue.selectedRow || !queue.isSelectionGuarded) return;
  }
  notifyChange();
  await (queue.nextOffset === null ? refreshRows() : turnPage(1));
}

const isUnvisited = (row) => row.isAvailable && !queue.skippedKeys.has(row.key);

let latestLoadId = 0;

// Show the first page of the queue with `filters`. Null only clears the rows, which releases the lease.
export function setFilters(filters) {
  const isSameView = filters?.view === queue.filters?.view;
  queue.filters = filters;
  latestLoadId++;
  if (!isSameView) {
    Object.assign(queue, { rows: [], snapshot: null, newRowCount: 0, isLoading: false, loadError: null });
    selectRow(null);
  }
  return refreshRows();
}

// Rank the queue again, and select its first row.
export const refreshRows = () => loadPage(null, [0]);

export function turnPage(step, selectedIndex) {
  const { isLoading, nextOffset, pageOffsets, snapshot } = queue;
  const hasAdjacentPage = step > 0 ? nextOffset !== null : pageOffsets.length > 1;
  if (isLoading || !hasAdjacentPage) return;
  if (getCheckedRows().length) return showError("Review or uncheck the checked rows before leaving this page.");
  return loadPage(snapshot, step > 0 ? [...pageOffsets, nextOffset] : pageOffsets.slice(0, -1), selectedIndex);
}

// Load the last page of `pageOffsets`, and select its row at `selectedIndex`, by default the first unvisited one.
async function loadPage(snapshot, pageOffsets, selectedIndex) {
  if (!queue.filters) return;
  const loadId = ++latestLoadId;
  queue.isLoading = true;
  notifyChange();
  const request = { seat: sessionId, ...queue.filters, snapshot, offset: pageOffsets.at(-1) };
  const response = await sendRequest("v1/queue", request).catch((error) => ({ error }));
  if (loadId !== latestLoadId) return;
  const { hand: page, error = null } = response;
  if (snapshot && (error?.status === 410 || page?.rows.length === 0)) return refreshRows();
  if (getCheckedRows().length) guardSelection(); // The new page may lack some of them.
  Object.assign(queue, {
    rows: page?.rows.map(createRow) ?? [],
    snapshot: page?.snapshot ?? null,
    pageOffsets,
    nextOffset: page?.next ?? null,
    totalRowCount: page?.total ?? 0,
    newRowCount: 0,
    isLoading: false,
    loadError: error,
  });
  const row = selectedIndex === undefined ? queue.rows.find(isUnvisited) : queue.rows.at(selectedIndex);
  selectRow(row ?? queue.rows[0], { isAsynchronous: true });
}

function createRow(responseRow) {
  const row = new QueueRow(responseRow);
  const previousRow = findRow(row.key);
  if (previousRow) row.copyInputFrom(previousRow);
  return row;
}

export function fetchStory(key, postLimit) {
  return sendRequest(`v1/stories/${encodeURIComponent(key)}?limit=${postLimit}`);
}

// Select the story `key`, first adding it to the top of the list if necessary. Throw if it has no post.
export async function openStory(key) {
  if (!findRow(key)) {
    const { posts, total } = await fetchStory(key, 1);
    if (!posts.length) throw new Error("the story has no post left");
    if (!queue.filters) return;
    if (!findRow(key)) queue.rows.unshift(new QueueRow({ verdict: { ...posts[0], story: key }, posts: total }));
  }
  selectRow(findRow(key), { isAsynchronous: true });
}

let stateVersion = 0;

// Apply `statesByKey`, which are newer than the response to any request in progress.
export function setStoryStates(statesByKey) {
  stateVersion++;
  for (const row of queue.rows) {
    // The deleted post may be the one that the search found.
    if (statesByKey[row.key]?.posts < row.story.posts) row.searchMatch = null;
    for (const story of row.stories) Object.assign(story, statesByKey[story.key]);
  }
}

let runningSync = Promise.resolve();
let pendingSync = null;

// Lease the selected row and update every row's state. One request runs at a time, so leases apply in order.
export function syncRows() {
  pendingSync ??= runningSync.then(() => {
    pendingSync = null;
    runningSync = sendSyncRequest();
    return runningSync;
  });
  return pendingSync;
}

async function sendSyncRequest() {
  const { rows, selectedRow: leasedRow, snapshot } = queue;
  const requestVersion = stateVersion;
  const stories = [leasedRow?.stories ?? [], rows.map((row) => row.story), ...rows.map((row) => row.rewordings)];
  const keys = [...new Set(stories.flat().map((story) => story.key))].slice(0, MAX_SYNCED_STORIES);
  const request = { seat: sessionId, snapshot, story: queue.isIdle ? null : leasedRow?.key, stories: keys };
  try {
    const response = await sendRequest("v1/queue/sync", request, { timeoutMs: SYNC_TIMEOUT_MS });
    Object.assign(queue, { pendingCounts: response.waiting, evictedCount: response.let_go, syncError: null });
    if (snapshot === queue.snapshot) queue.newRowCount = response.new;
    if (requestVersion === stateVersion) setStoryStates(response.stories);
    await Promise.all(queue.rows.flatMap((row) => row.stories).map(replaceDeletedLeadPost));
  } catch (error) {
    queue.syncError = error;
  }
  notifyChange();
}

// Free the selected story as the page closes. If the request fails, the lease expires instead.
export function releaseLease() {
  sendRequest("v1/queue/sync", { seat: sessionId, stories: [] }, { keepalive: true }).catch(() => {});
}

// If the story's first post is no longer the one shown, show the current one.
async function replaceDeletedLeadPost(story) {
  if (!story.id || story.id === story.verdict.id) return;
  const { posts } = await fetchStory(story.key, 1).catch(() => ({ posts: [] }));
  story.verdict = posts[0] ?? story.verdict;
}
