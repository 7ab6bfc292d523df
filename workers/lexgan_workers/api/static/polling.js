// Keeps the rows, the counts and the status line current.

import { sleep, tokenEvents } from "./client.js";
import { getElement } from "./dom.js";
import { formatCountOf } from "./format.js";
import { queue, queueEvents, refreshRows, releaseLease, syncRows } from "./queue.js";
import { isSignedIn, showPendingCounts } from "./shell.js";

const POLL_INTERVAL_MS = 1000;
const HEALTH_TIMEOUT_MS = 5000;
// An idle page releases its lease, so that a colleague can take the story.
const IDLE_TIMEOUT_MS = 300_000;

let health = null;
let lastInputAt = Date.now();

export function startPolling() {
  for (const eventType of ["keydown", "pointerdown", "pointermove", "wheel"]) {
    addEventListener(eventType, () => (lastInputAt = Date.now()), { passive: true });
  }
  queueEvents.addEventListener("change", renderStatus);
  addEventListener("pagehide", releaseLease);
  tokenEvents.addEventListener("signout", releaseLease);
  repeatWhileSignedIn(pollQueue);
  repeatWhileSignedIn(pollHealth);
}

async function repeatWhileSignedIn(poll) {
  while (isSignedIn()) {
    await poll();
    await sleep(POLL_INTERVAL_MS);
  }
}

async function pollQueue() {
  queue.isIdle = Date.now() - lastInputAt > IDLE_TIMEOUT_MS;
  await syncRows();
  // Nobody is reading an empty list, so it refreshes itself. A null count means that the snapshot has expired.
  const isOutdated = queue.loadError
    ? !queue.loadError.isClientError
    : queue.newRowCount !== 0 || queue.totalRowCount > 0;
  if (!queue.rows.length && !queue.isLoading && !queue.syncError && isOutdated) await refreshRows();
}

async function pollHealth() {
  health = await fetch("healthz", { signal: AbortSignal.timeout(HEALTH_TIMEOUT_MS) })
    .then((response) => response.json())
    .catch(() => ({}));
  renderStatus();
}

function describeProblem() {
  if (health?.kafka === false) return "Kafka is not responding: reviews can't be saved";
  if (queue.syncError) return `The list is not current: ${queue.syncError.message}`;
  return health && !health.healthy ? "The stream is not healthy" : null;
}

function describeStream() {
  if (!health) return "Connecting…";
  const postCount = health.replicas.reduce((sum, replica) => sum + replica.counts.posts, 0);
  const evictions = queue.evictedCount
    ? ` · ${formatCountOf(queue.evictedCount, "story", "stories")} evicted unreviewed`
    : "";
  return `Stream healthy · ${formatCountOf(postCount, "post")} scored${evictions}`;
}

function renderStatus() {
  const problem = describeProblem();
  Object.assign(getElement("status"), {
    textContent: problem ?? describeStream(),
    className: problem ? "muted error" : "muted",
  });
  showPendingCounts(queue.pendingCounts);
}
