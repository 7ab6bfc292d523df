// Formats counts and times.

import { createElement } from "./dom.js";

const timeFormat = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });

export const formatCount = new Intl.NumberFormat("en").format;

export function formatCountOf(count, singularNoun, pluralNoun = `${singularNoun}s`) {
  return `${formatCount(count)} ${count === 1 ? singularNoun : pluralNoun}`;
}

// Return a <time> in the browser's time zone, or `timestamp` itself if it is not a date.
export function renderTime(timestamp) {
  const date = new Date(timestamp ?? NaN);
  if (Number.isNaN(date.getTime())) return timestamp;
  return createElement("time", { dateTime: date.toISOString(), title: date.toISOString() }, timeFormat.format(date));
}
