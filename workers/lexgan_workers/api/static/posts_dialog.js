// A dialog that pages through the posts of a story, or the posts that a review or a claim has flagged.

import { sendRequest } from "./client.js";
import { getElement } from "./dom.js";
import { formatCountOf } from "./format.js";
import { encodeParameters } from "./links.js";
import { renderPost } from "./verdict.js";

const PAGE_SIZE = 50;

export const showStoryPosts = (key) => showPosts("Posts of this story", `v1/stories/${encodeURIComponent(key)}`, {});
export const showClaimPosts = (claimId) =>
  showPosts("Posts that this claim has flagged", "v1/posts", { claim: claimId });
export const showReviewPosts = (eventId) =>
  showPosts("Posts that this review has flagged", "v1/posts", { review: eventId });

// New flags shift the offsets, so a page can repeat posts of the previous one.
const shownPostKeys = new Set();
let latestRequestId = 0;

const getPostKey = ({ platform, id }) => JSON.stringify([platform, id]);

function showPosts(title, path, parameters) {
  getElement("posts-title").textContent = title;
  getElement("posts-summary").textContent = "Loading…";
  getElement("posts").replaceChildren();
  shownPostKeys.clear();
  getElement("posts-dialog").showModal();
  appendPage(path, parameters, 0);
}

async function appendPage(path, parameters, offset) {
  const requestId = ++latestRequestId;
  const moreButton = getElement("more-posts");
  moreButton.hidden = true;
  const query = encodeParameters({ ...parameters, offset, limit: PAGE_SIZE });
  const response = await sendRequest(`${path}?${query}`).catch((error) => ({ error, next: offset }));
  const { posts = [], total, next = null, error } = response;
  if (requestId !== latestRequestId) return;
  getElement("posts-summary").textContent = error
    ? `The posts can't be loaded: ${error.message}.`
    : formatCountOf(total, "post");
  const newPosts = posts.filter((post) => !shownPostKeys.has(getPostKey(post)));
  for (const post of newPosts) shownPostKeys.add(getPostKey(post));
  getElement("posts").append(...newPosts.map(renderPost));
  Object.assign(moreButton, { hidden: next === null, onclick: () => appendPage(path, parameters, next) });
}
