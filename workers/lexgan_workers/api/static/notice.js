// The footer's message about the latest action. Screen readers announce it.

import { createElement, getElement } from "./dom.js";

const FLASH_DURATION_MS = 400;

export function showNotice(message, className = "") {
  const notice = createElement("span", { className }, message);
  getElement("notice").replaceChildren(notice);
  return notice;
}

// The message flashes, so that a repeated refusal is also visible.
export function showError(message) {
  showNotice(message, "error").animate({ textDecorationLine: ["underline", "none"] }, FLASH_DURATION_MS);
}
