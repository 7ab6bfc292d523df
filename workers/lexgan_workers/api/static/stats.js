// The statistics page, which shows `GET /v1/stats`.

import { RequestError, sendRequest, sleep } from "./client.js";
import { createElement, createExternalLink, createInlineList, getElement, updateChildren } from "./dom.js";
import { formatCount, formatCountOf, renderTime } from "./format.js";
import { buildClaimUrl, buildStoryUrl, buildViewUrl } from "./links.js";
import { plotBar, plotInterval, plotIntervalAxis, plotTimeSeries } from "./plots.js";
import { startPage } from "./shell.js";

const REFRESH_INTERVAL_MS = 5000;
const NO_VALUE = "–";
const REASON_NAMES = { classifier: "the classifier", claim: "a claim", review: "a review" };
const VIEW_NAMES = { flagged: "Flagged", anomalous: "Anomalous", audit: "Audit" };

const formatFraction = (fraction) => (fraction == null ? NO_VALUE : `${(100 * fraction).toFixed(1)}%`);
const formatInterval = ({ low, high }) => `${(100 * low).toFixed(1)}–${formatFraction(high)}`;
const formatStoryCount = (count) => formatCountOf(count, "story", "stories");

function formatDuration(seconds) {
  if (seconds === null) return NO_VALUE;
  if (seconds < 60) return `${Math.round(seconds)}\u00a0s`;
  return seconds < 3600 ? `${Math.round(seconds / 60)}\u00a0min` : `${Number((seconds / 3600).toFixed(1))}\u00a0h`;
}

const renderMuted = (text) => createElement("p", { className: "muted" }, text);
const renderText = (text) => createElement("p", { className: "text", dir: "auto" }, text);
const renderCell = (...children) => createElement("div", {}, ...children);
const renderRow = (...cells) => createElement("li", {}, ...cells);
const renderLinkCell = (href, label) => createElement("div", { className: "link" }, href && createElement("a", { href }, label));
const renderNumberCell = (value, detail) => createElement("div", { className: "number" }, value, detail && renderMuted(detail));

function renderList(rows, emptyMessage) {
  return rows.length ? createElement("ul", { className: "rows" }, ...rows) : renderMuted(emptyMessage);
}

function renderHeadlines({ flags, recall, backlog, time_to_review: reviewTimes }) {
  const describeEstimate = (value, emptyMessage) => [
    formatFraction(value?.estimate),
    value?.estimate == null ? emptyMessage : `95%: ${formatInterval(value)}`,
  ];
  const headlines = [
    ["Precision", ...describeEstimate(flags?.precision, "needs reviews of flags")],
    ["Recall", ...describeEstimate(recall, "needs audit reviews")],
    ["Backlog", formatCount(backlog.flagged.stories), "flagged stories"],
    ["Median time to review", formatDuration(reviewTimes.median_seconds), `90th percentile: ${formatDuration(reviewTimes.p90_seconds)}`],
  ];
  return headlines.map(([name, value, detail]) =>
    createElement("div", { className: "card" }, renderMuted(name), createElement("strong", {}, value), renderMuted(detail)),
  );
}

function renderEstimateRow(name, value, { posts, confirmed, dismissed, unreviewed }, linkCell) {
  const reviewedCount = confirmed + dismissed;
  const reviewProgress = `${formatCount(reviewedCount)} of ${formatStoryCount(reviewedCount + unreviewed)} reviewed`;
  return renderRow(
    renderCell(name, createInlineList(formatCountOf(posts, "post"), reviewProgress)),
    plotInterval(value),
    renderNumberCell(formatFraction(value.estimate), formatInterval(value)),
    linkCell,
  );
}

function renderEstimates({ flags, by_reason: byReason, by_model: byModel, recall, audit }) {
  const namedFlags = [
    ...(flags ? [["Precision of all flags", flags]] : []),
    ...Object.entries(byReason).map(([reason, group]) => [`Flagged by ${REASON_NAMES[reason]}`, group]),
    ...Object.entries(byModel).map(([model, group]) => [`Model ${model}`, group]),
  ];
  const rows = namedFlags.map(([name, group]) => {
    const spotCheckUrl = group.spot_checks[0] && buildStoryUrl({ story: group.spot_checks[0] });
    return renderEstimateRow(name, group.precision, group, renderLinkCell(spotCheckUrl, "Spot check"));
  });
  if (recall) rows.push(renderEstimateRow("Recall, from the audit sample", recall, audit, renderLinkCell(buildViewUrl("audit"), "Audit")));
  if (rows.length) rows.push(createElement("li", { ariaHidden: "true" }, renderCell(), plotIntervalAxis()));
  return renderList(rows, "No post has been flagged or sampled in this period.");
}

function renderBacklog(backlog) {
  const maxCount = Math.max(...Object.values(backlog).map(({ stories }) => stories));
  const rows = Object.entries(backlog).map(([view, { stories, oldest_seconds: oldestSeconds }]) =>
    renderRow(
      renderCell(
        createElement("a", { href: buildViewUrl(view) }, VIEW_NAMES[view]),
        renderMuted(oldestSeconds === null ? "empty" : `oldest: ${formatDuration(oldestSeconds)}`),
      ),
      plotBar(stories, maxCount),
      renderNumberCell(formatCount(stories)),
    ),
  );
  return renderList(rows);
}

function renderReviewTimes({ reviews: totalCount, histogram }) {
  const maxCount = Math.max(...histogram.map(({ reviews }) => reviews));
  const rows = histogram.map(({ max_seconds: maxSeconds, reviews }) =>
    renderRow(
      renderCell(maxSeconds === null ? "Longer" : `Up to ${formatDuration(maxSeconds)}`),
      plotBar(reviews, maxCount),
      renderNumberCell(formatCount(reviews)),
    ),
  );
  return renderList(totalCount ? rows : [], "No flag of this period has been reviewed.");
}

function renderSpreading(stories) {
  const maxCount = Math.max(...stories.flatMap((story) => story.posts_by_minute));
  const rows = stories.map((story) => {
    const recentPosts = `${formatCountOf(story.posts, "post")} in ${story.posts_by_minute.length} minutes`;
    return renderRow(
      renderCell(
        story.text === null ? renderMuted("Its recent posts are deleted or unavailable.") : renderText(story.text),
        createInlineList(story.decision, story.review, recentPosts),
      ),
      plotTimeSeries(story.posts_by_minute, maxCount),
      renderNumberCell(formatCount(Math.round(story.posts_per_minute)), "posts a minute"),
      renderLinkCell(story.text !== null && buildStoryUrl(story), "Review"),
    );
  });
  return renderList(rows, "No story has been reposted in the last minutes.");
}

function renderClaims(claims) {
  const rows = claims.map((claim) =>
    renderRow(
      renderCell(
        renderText(claim.text),
        createInlineList(
          createExternalLink(claim.url, claim.rating ?? claim.id),
          `${formatCount(claim.confirmed)} confirmed`,
          `${formatCount(claim.dismissed)} dismissed`,
        ),
      ),
      plotBar(claim.posts, claims[0].posts),
      renderNumberCell(formatCountOf(claim.posts, "post"), formatStoryCount(claim.stories)),
      renderLinkCell(buildClaimUrl(claim.id), "Posts"),
    ),
  );
  return renderList(rows, "No post has matched a claim in this period.");
}

function renderStats(stats) {
  updateChildren(getElement("stats-period"), "Posts from ", renderTime(stats.since), " to ", renderTime(stats.at));
  updateChildren(getElement("headlines"), ...renderHeadlines(stats));
  updateChildren(getElement("estimates"), renderEstimates(stats));
  updateChildren(getElement("backlog"), renderBacklog(stats.backlog));
  updateChildren(getElement("review-times"), renderReviewTimes(stats.time_to_review));
  updateChildren(getElement("claims"), renderClaims(stats.claims));
  // The order is frozen while the list is in use, so that a click can't land on another story.
  if (!getElement("spreading").matches(":has(a:hover), :focus-within")) {
    updateChildren(getElement("spreading"), renderSpreading(stats.spreading));
  }
}

async function refreshStats() {
  try {
    renderStats(await sendRequest("v1/stats"));
    updateChildren(getElement("stats-error"));
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    updateChildren(getElement("stats-error"), `The statistics could not be updated: ${error.message}.`);
  }
}

await startPage("stats");
await refreshStats();
while (true) {
  await sleep(REFRESH_INTERVAL_MS);
  if (!document.hidden) await refreshStats();
}
