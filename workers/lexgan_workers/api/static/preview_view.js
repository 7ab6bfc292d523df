// Scores the text that the user types.

import { sendRequest } from "./client.js";
import { createElement, createErrorMessage, getElement } from "./dom.js";
import { renderExplanation, renderHighlightedText } from "./verdict.js";

const input = getElement("preview-input");

async function renderPreview(text) {
  try {
    const { verdicts } = await sendRequest("v1/moderate", { posts: [{ id: "preview", text }] });
    return createElement(
      "div",
      { className: "card" },
      renderHighlightedText(verdicts[0]),
      renderExplanation(verdicts[0]),
    );
  } catch (error) {
    return createErrorMessage(`The text can't be scored: ${error.message}.`);
  }
}

export async function updatePreview() {
  const text = input.value;
  const preview = text.trim() && (await renderPreview(text));
  // The response is stale if the input changed during the request.
  if (text === input.value) getElement("preview-result").replaceChildren(preview);
}

input.oninput = updatePreview;
