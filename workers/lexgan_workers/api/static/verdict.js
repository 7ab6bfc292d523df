// Renders a verdict: its highlighted text, its source, and the reason for its decision.

import { createElement, createExternalLink, createInlineList } from "./dom.js";
import { renderTime } from "./format.js";
import { buildViewUrl } from "./links.js";

const SUSPICION_THRESHOLD = 0.5;

// Return the spans to highlight, sorted by start offset, with the properties of their <mark> elements.
function getHighlights(verdict) {
  const tokenSpans = verdict.tokens.map(({ start, end, evidence, suspicion }) => ({
    start,
    end,
    className: `${evidence > 0 ? "evidence" : ""} ${suspicion > SUSPICION_THRESHOLD ? "suspicious" : ""}`.trim(),
    title: `evidence ${evidence.toFixed(2)}, suspicion ${suspicion.toFixed(2)}`,
  }));
  const matchedWords = [...(verdict.feedback?.words ?? []), ...(verdict.claim?.words ?? [])];
  const matchedSpans = matchedWords.map(({ start, end }) => ({ start, end, className: "matched" }));
  return [...tokenSpans, ...matchedSpans].sort((left, right) => left.start - right.start);
}

export const renderText = (...children) => createElement("p", { className: "text", dir: "auto" }, ...children);

export function renderHighlightedText(verdict) {
  // Offsets count code points, whereas string indices count UTF-16 code units.
  const codePoints = Array.from(verdict.text);
  const sliceText = (start, end) => codePoints.slice(start, end).join("");
  const children = [];
  let previousEnd = 0;
  for (const { start, end, ...properties } of getHighlights(verdict)) {
    if (start < previousEnd) continue; // A word can be both a token and a matched word.
    children.push(sliceText(previousEnd, start), createElement("mark", properties, sliceText(start, end)));
    previousEnd = end;
  }
  return renderText(...children, sliceText(previousEnd));
}

// Explain each kind of highlight that `verdict` has.
export function renderLegend(verdict) {
  const labelsByClassName = {
    evidence: "raises the score",
    suspicious: "may be altered",
    matched: verdict.claim ? "matches the claim" : "matches the review",
  };
  const classNames = getHighlights(verdict).flatMap(({ className }) => className.split(" "));
  const entries = Object.entries(labelsByClassName).filter(([className]) => classNames.includes(className));
  return createInlineList(...entries.map(([className, label]) => createElement("mark", { className }, label)));
}

// Return a [name, text] pair for each of the verdict's copied fields.
function listFields({ fields }) {
  const formatValue = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  return Object.entries(fields ?? {}).map(([name, value]) => [name, formatValue(value)]);
}

// Render the post's author, time, link, id and copied fields on one line.
export function renderSource(verdict) {
  return createInlineList(
    verdict.author,
    renderTime(verdict.created_at),
    verdict.url && createExternalLink(verdict.url, "original"),
    `id ${verdict.id}`,
    ...listFields(verdict).map(([name, text]) => `${name}: ${text}`),
  );
}

export function renderPost(verdict) {
  return createElement("li", {}, renderHighlightedText(verdict), renderSource(verdict));
}

// Return the verdict's scores as [label, value] pairs. The first is the one that caused its decision.
export function listScores({ claim, rumor_score, anomaly_score }) {
  const scores = { "Claim match": claim?.score, "Rumor score": rumor_score, "Anomaly score": anomaly_score };
  return Object.entries(scores).filter(([, value]) => Number.isFinite(value));
}

// Render `properties`, which are [label, ...content] lists. Those without content are omitted.
function renderProperties(properties) {
  const children = properties
    .filter(([, content]) => content)
    .flatMap(([label, ...content]) => [createElement("dt", {}, label), createElement("dd", {}, ...content)]);
  return createElement("dl", { className: "properties" }, ...children);
}

export function renderMetadata(verdict) {
  return renderProperties([
    ["Author", verdict.author],
    ["Posted", renderTime(verdict.created_at)],
    ["Original", verdict.url && createExternalLink(verdict.url, verdict.url)],
    ["Platform", verdict.platform],
    ["Post id", verdict.id],
    ...listFields(verdict),
  ]);
}

function describeReason({ decision, reason }) {
  if (decision === "anomalous") return "Anomalous: it is unlike the posts that the model was trained on";
  if (decision === "passed") return "Passed: it was not flagged";
  if (reason === "claim") return "Flagged: it repeats a fact-checked claim";
  if (reason === "review") return "Flagged: it matches a confirmed story";
  return "Flagged: the classifier reads its wording as a rumor";
}

// Render the reason for the decision, the claim or review that the post matched, and the scores.
export function renderExplanation(verdict) {
  const { claim, feedback } = verdict;
  const reviewUrl = feedback && buildViewUrl("history", { search: feedback.lesson });
  const scores = listScores(verdict).map(([label, value]) => {
    return [label, createElement("meter", { value, ariaLabel: label }), value.toFixed(2)];
  });
  return renderProperties([
    ["Decision", describeReason(verdict)],
    ["Claim", claim && createExternalLink(claim.url, claim.text)],
    ["Rating", claim?.rating],
    ["Review", feedback && createElement("a", { href: reviewUrl }, feedback.lesson)],
    ...scores,
    ["Model", verdict.model],
  ]);
}
