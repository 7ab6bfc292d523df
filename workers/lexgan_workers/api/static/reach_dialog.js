// Asks before a confirmation that would flag many unrelated recent posts.

import { sendRequest } from "./client.js";
import { createElement, createInlineList, getElement } from "./dom.js";
import { formatCount, formatCountOf } from "./format.js";
import { renderText } from "./verdict.js";

// A story that is only skimmed causes no request.
const PREFETCH_DELAY_MS = 150;
const MAX_PREFETCH_AGE_MS = 10_000;

let prefetch = null; // the joined `keys`, a `timer`, and then the `response` promise and `requestedAt`

const fetchReach = (keys) => sendRequest("v1/reach", { stories: keys }).catch((error) => ({ error }));

// Request the reach of the stories `keys` while the user reads, so that a confirmation need not wait for it.
export function prefetchReach(keys) {
  if (prefetch?.keys === keys.join()) return;
  clearTimeout(prefetch?.timer);
  const startRequest = () => Object.assign(prefetch, { response: fetchReach(keys), requestedAt: performance.now() });
  prefetch = { keys: keys.join(), timer: keys.length && setTimeout(startRequest, PREFETCH_DELAY_MS) };
}

async function getReach(keys) {
  const isFresh = prefetch?.keys === keys.join() && performance.now() - prefetch.requestedAt < MAX_PREFETCH_AGE_MS;
  const reach = isFresh && (await prefetch.response);
  return reach && !reach.error ? reach : fetchReach(keys);
}

// Return whether to confirm the stories `keys`, the first of which has the post `verdict`.
// The user decides if their reach is broad or unknown.
export async function approveReach(keys, verdict) {
  const reach = await getReach(keys);
  if (!reach.error && !reach.broad) return true;
  const dialog = getElement("reach-dialog");
  if (dialog.open) return false; // It is asking about another confirmation.
  const examples = (reach.examples ?? []).map(({ id, text }) => {
    return createElement("li", {}, renderText(text), createInlineList(`id ${id}`));
  });
  getElement("reach-title").textContent = `Confirm post ${verdict.id}?`;
  getElement("reach-text").textContent = verdict.text;
  getElement("reach-summary").textContent = describeReach(reach);
  getElement("reach-examples").replaceChildren(...examples);
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  return dialog.returnValue === "confirm";
}

function describeReach({ error, matched, unrelated, sampled }) {
  if (error) return `The reach is unknown: ${error.message}.`;
  const summary = `It would also flag ${formatCount(matched)} of ${formatCountOf(sampled, "recent post")}`;
  return `${summary}. ${formatCount(unrelated)} of them are mostly about something else, such as these:`;
}
